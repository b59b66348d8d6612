"""Gives every Python process that has this folder on its path a pretend GPU, with the emulator as its driver.

Each appends what it compiles to the file $COMPILED. With $CRASH, a launch of that kernel ends the process.
"""

import os

import pytest

from langsplat_st.raster.cuda import compiler, launching, trial
from tests.emulator.gpu import PretendGpu

compile_file, fill = compiler.compile_file, launching.ArgumentBuffer.fill


def noted(name, target):
    with open(os.environ["COMPILED"], "a") as file:  # noqa: PTH123
        print(name, file=file)
    return compile_file(name, target)


def crashing(self, kernel, arguments):
    if kernel == os.environ.get("CRASH"):
        os.abort()
    return fill(self, kernel, arguments)


compiler.compile_file, launching.ArgumentBuffer.fill = noted, crashing
PretendGpu(None).__enter__().install(pytest.MonkeyPatch())
trial.WIDTH, trial.HEIGHT, trial.COUNT = 37, 19, 400  # the emulator is slow
