"""Prints a daemon's results until a session ends, and reports gaps. It needs only pyzmq and numpy.

Usage: python subscriber.py [PORT]
"""

import json
import sys

import numpy as np
import zmq

control_port = int(sys.argv[1]) if len(sys.argv) > 1 else 5550
socket = zmq.Context().socket(zmq.SUB)
socket.subscribe("result/")
socket.subscribe("event")
socket.connect(f"tcp://127.0.0.1:{control_port + 1}")
next_seq = {}


def report_gap(topic, seq):
    if seq > next_seq.get(topic, seq):
        print(f"gap: missed {seq - next_seq[topic]} of {topic}")


while True:
    topic_bytes, header_bytes, payload = socket.recv_multipart()
    topic, header = topic_bytes.decode(), json.loads(header_bytes)
    report_gap(topic, header["seq"])
    next_seq[topic] = header["seq"] + 1
    if topic != "event":
        array = np.frombuffer(payload, np.dtype(header["dtype"]).newbyteorder("<")).reshape(header["shape"])
        largest = np.nanmax(array.astype(float), initial=-np.inf)
        print(f"{topic} #{header['seq']} {header['shape']} max {largest:.3f} {header['unit']}", flush=True)
    elif header["type"] == "end":
        # Nothing follows a topic's last messages, so only this event can show that they went missing.
        for published, seq in header["next_seq"].items():
            report_gap(published, seq)
        print(f"session {header['outcome']}")
        break
