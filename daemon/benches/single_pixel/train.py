from scotopic.daemon.benches.train import train as train
