import threading
import time
from contextlib import contextmanager


@contextmanager
def repeating(*actions, most_seconds=600):
    """Run each action over and over on a thread of its own. Gives the list of how often each has run.

    If one raises, that is raised here at the end.
    """
    stop, deadline = threading.Event(), time.monotonic() + most_seconds
    counts, errors = [0] * len(actions), []

    def repeat(index):
        try:
            while not stop.is_set() and time.monotonic() < deadline:
                actions[index]()
                counts[index] += 1
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=repeat, args=[index]) for index in range(len(actions))]
    for thread in threads:
        thread.start()
    try:
        yield counts
    finally:
        stop.set()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]


def checked_answer(client, ref):
    """The version that answered, for models whose one label is their version."""
    answer = client.predict(ref, [[0]])
    assert answer.values[0] == f"v{answer.version}"
    return answer.version
