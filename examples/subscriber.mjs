// Prints a daemon's results until a session ends, and reports gaps.
// Usage: npm install && node subscriber.mjs [PORT]

import { Subscriber } from "zeromq";

// Typed arrays use the machine's byte order, which on x86 and ARM is the wire's. Node has no float16.
const ARRAYS = {
  bool: Uint8Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  float32: Float32Array,
  float64: Float64Array,
};

const controlPort = Number(process.argv[2] ?? 5550);
const socket = new Subscriber();
socket.subscribe("result/", "event");
socket.connect(`tcp://127.0.0.1:${controlPort + 1}`);
const nextSeq = new Map();

function reportGap(topic, seq) {
  if (seq > (nextSeq.get(topic) ?? seq)) console.log(`gap: missed ${seq - nextSeq.get(topic)} of ${topic}`);
}

for await (const [topicBytes, headerBytes, payload] of socket) {
  const topic = topicBytes.toString();
  const header = JSON.parse(headerBytes);
  reportGap(topic, header.seq);
  nextSeq.set(topic, header.seq + 1);
  if (topic !== "event" && header.dtype in ARRAYS) {
    // The copy aligns the bytes. The values are in row-major order.
    const values = new ARRAYS[header.dtype](new Uint8Array(payload).buffer);
    const largest = Number(values.reduce((most, value) => (value > most ? value : most), -Infinity));
    console.log(`${topic} #${header.seq} [${header.shape.join(", ")}] max ${largest.toFixed(3)} ${header.unit}`);
  } else if (topic === "event" && header.type === "end") {
    // Nothing follows a topic's last messages, so only this event can show that they went missing.
    for (const [published, seq] of Object.entries(header.next_seq)) reportGap(published, seq);
    console.log(`session ${header.outcome}`);
    break;
  }
}
socket.close();
