import os


def run(text):
    if text == os.environ.get("KILL_AT"):
        os.kill(os.getpid(), 9)
    return text.upper()
