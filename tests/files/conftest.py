import numpy as np
import pytest

from scotopic.client.stream import block_message
from scotopic.client.wire import Message, encode
from scotopic.config.frames import PhotonList, RawBlock
from scotopic.daemon.recording import RecordingWriter


def photon_list(frames):
    flat = frames.reshape(len(frames), -1)
    frame, pixel = np.nonzero(flat)
    events = (pixel << 16 | flat[frame, pixel]).astype(np.uint32)
    return PhotonList(frames.shape[1:], np.cumsum((flat > 0).sum(axis=1)).astype(np.uint32), events)


class Session:
    """Six cycles of two blocks of five frames. Frames 25 to 29 were lost."""

    def __init__(self):
        random = np.random.default_rng(0)
        frames = (random.integers(1, 1024, (60, 4, 6)) * (random.random((60, 4, 6)) < 0.3)).astype(np.uint16)
        self.indices = np.delete(np.arange(60), np.s_[25:30])
        self.frames = frames[self.indices]
        self.depths = random.uniform(1, 2, (6, 4, 6)).astype(np.float32)
        self.depths[:, 0, 0] = np.nan
        self.messages = [
            Message("session/start", {"session": "s", "rig": {"name": "first"}}),
            Message("asset/patterns", {"unit": ""}, np.arange(12).reshape(3, 4)),
        ]
        for block in range(12):
            cycle, data = block // 2, frames[5 * block : 5 * block + 5]
            if block == 4:
                self.messages.append(Message("session/change", {"rig": {"name": "second"}}))
            payload = data[:0] if block == 5 else photon_list(data) if block % 3 else data
            first_frame = 30 if block == 5 else 5 * block
            raw = RawBlock(
                "spad", "frames", payload, first_frame, 100.0 + block, "code", cycle, bool(block % 2)
            )
            self.messages.append(block_message(raw, {"seq": block}))
            if raw.ends_cycle:
                header = {"seq": cycle, "cycle": cycle, "time_s": raw.time_s, "final": True}
                self.messages += [
                    Message("result/knn/depth_m", header | {"unit": "m"}, self.depths[cycle]),
                    Message(
                        "result/knn/intensity", header | {"unit": "photons"}, np.arange(24.0).reshape(4, 6)
                    ),
                ]
        self.messages += [
            Message("session/end", {}),
            Message("event", {"type": "end", "outcome": "completed"}),
        ]

    def write(self, path, *, file_limit_bytes=1e9, files=(), close=True):
        writer = RecordingWriter(path, file_limit_bytes=file_limit_bytes, reserve_bytes=0)
        for number, message in enumerate(self.messages):
            writer.write(encode(message))
            for key, attached in files if number == 0 else ():
                writer.attach_file(key, attached)
        if close:
            writer.close()
        return writer


@pytest.fixture(scope="session")
def session():
    return Session()


@pytest.fixture(scope="module")
def small_chunks():
    """Three messages a chunk, so that a small file has many."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scotopic.daemon.recording.part_writer._CHUNK_MESSAGES", 3)
        yield
