// What must work when the page's own socket does not: the laser's button, and saying that the page is stale.
import "./figures.js";

const STALE_MS = 3000;
const LASER_OFF_MS = 8000;
let watchdog;

function alive() {
  document.documentElement.classList.remove("stale");
  clearTimeout(watchdog);
  watchdog = setTimeout(() => document.documentElement.classList.add("stale"), STALE_MS);
}

async function laserOff() {
  let confirmed = false;
  let message = "NOT CONFIRMED: switch the laser off by hand (the console does not answer).";
  try {
    const reply = await fetch("/laser-off", { method: "POST", signal: AbortSignal.timeout(LASER_OFF_MS) });
    [confirmed, message] = [reply.ok, await reply.text()];
  } finally {
    const style = confirmed ? { type: "positive", timeout: 500 } : { type: "negative", timeout: 0, closeBtn: "Close" };
    Quasar.Notify.create({ message, ...style });
  }
}

window.scotopic = { alive, laserOff };
alive();
