"""Runs a two-node Ray cluster on loopback until its input ends. It prints the address first."""

import sys

from ray.cluster_utils import Cluster

from arena.cluster.connection import kept_to_this_machine

with kept_to_this_machine():
    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()
