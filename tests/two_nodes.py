"""Runs a command against a Ray cluster of two workers, and kills one of them while both are busy.

    python two_nodes.py CUE COMMAND...  # it waits for a line of stderr that holds CUE

A script, because Ray reads its environment once, as it is imported. The GPUs are only declared, so that
groups are placed as on a real cluster unless train.device is cpu; they then train on the CPU.
"""

import subprocess
import sys
import time

import ray
from ray.cluster_utils import Cluster

OBJECT_STORE = {"object_store_memory": 100 * 2**20}


def main(cue, *command):
    cluster = Cluster()
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False, **OBJECT_STORE)
        workers = [cluster.add_node(num_cpus=1, num_gpus=1, **OBJECT_STORE) for _ in range(2)]
        ray.init(address=cluster.address, log_to_driver=False)
        with subprocess.Popen([*command, "--ray", cluster.address], stderr=subprocess.PIPE, text=True) as job:
            for line in job.stderr:
                print(line, end="", file=sys.stderr)
                if cue in line and len(workers) == 2:
                    while all(map(ray.available_resources().get, ("CPU", "GPU"))) and job.poll() is None:
                        time.sleep(0.05)  # until both hold a group
                    cluster.remove_node(workers.pop(), allow_graceful=False)
                    print(f"Lost a busy worker: {job.poll() is None}.", file=sys.stderr)
        return job.returncode
    finally:
        ray.shutdown()
        cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
