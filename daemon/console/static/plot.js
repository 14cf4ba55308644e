// One line on labelled axes.
import { ACCENT, FAINT, MARKER, label, segment, ticks } from "./axes.js";

export function drawPlot(context, width, height, { x, y, limits, x_label, y_label, shading, band, headline }) {
  const [left, right, top, bottom] = [48, width - 12, headline ? 46 : 24, height - 40];
  const [first, last, low, high] = [x[0], x.at(-1), ...limits];
  const across = (value) => left + ((value - first) / (last - first)) * (right - left);
  const up = (value) => bottom - ((value - low) / (high - low)) * (bottom - top);

  if (shading) {
    const [at, isOn] = shading;
    context.beginPath();
    at.forEach((start, i) => {
      if (isOn[i] && i + 1 < at.length) context.rect(across(start), top, across(at[i + 1]) - across(start), bottom - top);
    });
    context.fillStyle = MARKER + "26";
    context.fill();
  }
  for (const [value, text] of ticks(low, high, (bottom - top) / 50)) {
    segment(context, left, up(value), right, up(value), FAINT);
    label(context, text, left - 6, up(value), "right");
  }
  for (const [value, text] of ticks(first, last, (right - left) / 70)) {
    segment(context, across(value), top, across(value), bottom, FAINT);
    label(context, text, across(value), bottom + 12);
  }
  label(context, x_label, (left + right) / 2, bottom + 30);
  label(context, y_label, 4, top - 14, "left");

  if (band) {
    Object.assign(context, { strokeStyle: MARKER, lineWidth: 1 });
    context.strokeRect(across(band[0]), top, across(band[1]) - across(band[0]), bottom - top);
  }
  context.beginPath();
  y.forEach((value, i) => context[Number.isFinite(y[i - 1]) ? "lineTo" : "moveTo"](across(x[i]), up(value)));
  // Thick strokes of dense, jagged lines are slow to draw.
  Object.assign(context, { strokeStyle: ACCENT, lineWidth: y.length < 300 ? 2 : 1, lineJoin: "bevel" });
  context.stroke();
  if (headline) {
    context.font = "600 32px system-ui, sans-serif";
    label(context, headline, right, 22, "right", "#dfe5ea");
  }
  return (atX, atY) => [
    first + ((atX - left) / (right - left)) * (last - first),
    low + ((bottom - atY) / (bottom - top)) * (high - low),
  ];
}
