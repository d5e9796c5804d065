"""Makes the same random calls in two directories, and fails at the first result that differs.

Usage: file_calls.py DIRECTORY DIRECTORY SEED COUNT. It ends with the first one's files.
"""

import ctypes
import json
import mmap
import os
import random
import stat
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
NAMES = ["a", "b", "c", "d", "e", "d/a", "d/b", "d/e", "e/a", "e/d", "d/e/a"]
NOREPLACE, EXCHANGE = 1, 2


def describe(status):
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode
    return status.st_mode, status.st_nlink, status.st_size


def content_of(top):
    found = {}
    for directory, directories, files in os.walk(top):
        for path in (os.path.join(directory, name) for name in directories + files):
            status = os.lstat(path)
            entry = [describe(status), os.readlink(path) if os.path.islink(path) else None]
            if stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    entry.append(file.read().hex())
            found[os.path.relpath(path, top)] = entry
    return json.dumps(found, sort_keys=True)


class Side:
    def __init__(self, top):
        self.top, self.directory, self.files = top, os.open(top, os.O_RDONLY), {}

    def call(self, seed):
        choice = random.Random(seed)
        name, other, slot = choice.choice(NAMES), choice.choice(NAMES), choice.randrange(4)
        data, offset = choice.randbytes(choice.choice([1, 100, 5000])), choice.randrange(9000)
        mode, here = choice.choice([0o700, 0o744, 0o755]), {"dir_fd": self.directory}
        both = {"src_dir_fd": self.directory, "dst_dir_fd": self.directory}
        flags = os.O_RDWR | choice.choice([0, os.O_TRUNC, os.O_APPEND, os.O_EXCL]) | os.O_CREAT
        file = self.files.get(slot, -1)
        calls = [
            lambda: self.open(slot, name, flags),
            lambda: self.open(slot, name, flags),
            lambda: self.open(slot, ".", os.O_RDWR | os.O_TMPFILE),
            lambda: self.open(slot, f"/proc/self/fd/{file}", os.O_RDWR),
            lambda: os.close(self.files.pop(slot, -1)),
            lambda: os.write(file, data),
            lambda: os.pwrite(file, data, offset),
            lambda: os.pread(file, 20000, 0),
            lambda: self.map(file, data),
            lambda: os.ftruncate(file, offset),
            lambda: os.fchmod(file, mode),
            lambda: (os.utime(file, (offset, offset)), os.fstat(file).st_mtime),
            lambda: describe(os.fstat(file)),
            lambda: describe(os.lstat(name, **here)),
            lambda: os.chmod(name, mode, **here),
            lambda: os.unlink(name, **here),
            lambda: os.mkdir(name, **here),
            lambda: os.rmdir(name, **here),
            lambda: os.symlink(choice.choice("ab"), name, **here),
            lambda: os.link(name, other, **both, follow_symlinks=False),
            lambda: os.link(f"/proc/self/fd/{file}", name, **both),
            lambda: os.rename(name, other, **both),
            lambda: self.rename(name, other, choice.choice([NOREPLACE, EXCHANGE])),
            lambda: sorted(os.listdir(os.path.join(self.top, os.path.dirname(name)))),
        ]
        number = choice.randrange(len(calls))
        try:
            return number, name, other, calls[number]()
        except OSError as error:
            return number, name, other, error.strerror

    def open(self, slot, name, flags):
        opened = os.open(name, flags, 0o644, dir_fd=self.directory)
        if slot in self.files:
            os.close(self.files[slot])
        self.files[slot] = opened

    def rename(self, name, other, flags):
        if LIBC.renameat2(self.directory, name.encode(), self.directory, other.encode(), flags):
            raise OSError(0, os.strerror(ctypes.get_errno()))

    @staticmethod
    def map(file, data):
        if os.fstat(file).st_size >= len(data):
            with mmap.mmap(file, len(data)) as shared:
                shared[:] = data


def main(first, second, seed, count):
    one, other = Side(first), Side(second)
    for step in range(int(count)):
        results = [side.call(f"{seed} {step}") for side in (one, other)]
        assert results[0] == results[1], (step, [str(each)[:200] for each in results])
    assert content_of(first) == content_of(second)
    print(content_of(first))


if __name__ == "__main__":
    main(*sys.argv[1:])
