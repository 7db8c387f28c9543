import os
import subprocess
import sys

PROGRAM = """
from tidemix.kernel import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), len(double.stats.cache_hits))
"""


def test_a_kernel_is_kept_on_disk_and_a_damaged_copy_is_replaced(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run():
        return subprocess.check_output([sys.executable, program], env=environment).split()

    assert run() == [b"42", b"0"]
    [index] = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert [run(), run()] == [[b"42", b"0"], [b"42", b"1"]]
