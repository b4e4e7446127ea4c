"""Taking turns at timing, and printing the tables."""

import statistics
import time


def take_turns(contenders, rounds=5):
    """Each one's median seconds and last result. They alternate, so that drift meets all alike."""
    seconds, results = {name: [] for name in contenders}, {}
    for _ in range(rounds):
        for name, work in contenders.items():
            results.pop(name, None)
            started = time.perf_counter()
            results[name] = work()
            seconds[name].append(time.perf_counter() - started)
            # OpenMP threads spin for a while after their work, on the next contender's cores.
            time.sleep(0.03)
    return {name: statistics.median(times) for name, times in seconds.items()}, results


def milliseconds(seconds):
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.2g} ms"


def versus(ours, peers):
    """Table cells: our time, the fastest peer's, and how many times faster we are."""
    fastest = min(peers, key=peers.get)
    return milliseconds(ours), f"{milliseconds(peers[fastest])} ({fastest})", f"{peers[fastest] / ours:.1f}x"


def start_table(title, *header):
    print(f"\n### {title}\n")
    row(*header)
    print("|---" * len(header) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
