"""Maxwell's equations in a metal box, by Yee's scheme, with loops that `precondor.autotune` arranges.

One step advances H from E, and then E from H. Every version computes the same numbers. The run ends by finding the
box's lowest resonance in the field, and comparing that with its formula.
"""

import argparse
import math

import numba
import numpy as np

import precondor

COURANT = 0.5  # c·dt/dx, below 1/√3
H_PARTS, E_PARTS = 0b000111, 0b111000


@numba.njit(cache=True)
def line(F, parts, i, j):
    """Advances some of the six components along z. F is Hx, Hy, Hz, Ex, Ey, Ez; E along a wall stays zero."""
    Hx, Hy, Hz, Ex, Ey, Ez = F[0], F[1], F[2], F[3], F[4], F[5]
    c, last = np.float32(COURANT), F.shape[3] - 1
    if parts & 1:
        for k in range(last):
            Hx[i, j, k] -= c * (Ez[i, j + 1, k] - Ez[i, j, k] - Ey[i, j, k + 1] + Ey[i, j, k])
    if parts & 2:
        for k in range(last):
            Hy[i, j, k] -= c * (Ex[i, j, k + 1] - Ex[i, j, k] - Ez[i + 1, j, k] + Ez[i, j, k])
    if parts & 4:
        for k in range(last):
            Hz[i, j, k] -= c * (Ey[i + 1, j, k] - Ey[i, j, k] - Ex[i, j + 1, k] + Ex[i, j, k])
    if parts & 8 and j:
        for k in range(last - 1):
            Ex[i, j, k + 1] += c * (Hz[i, j, k + 1] - Hz[i, j - 1, k + 1] - Hy[i, j, k + 1] + Hy[i, j, k])
    if parts & 16 and i:
        for k in range(last - 1):
            Ey[i, j, k + 1] += c * (Hx[i, j, k + 1] - Hx[i, j, k] - Hz[i, j, k + 1] + Hz[i - 1, j, k + 1])
    if parts & 32 and i and j:
        for k in range(last):
            Ez[i, j, k] += c * (Hy[i, j, k] - Hy[i - 1, j, k] - Hx[i, j, k] + Hx[i, j - 1, k])


@numba.njit(cache=True, parallel=True)
def sweep(F, parts, tile_x, tile_y, threads):
    """Each thread takes a slab. Where H and E go together, E on a slab's first plane waits for the slab before."""
    nx, ny, fused = F.shape[1] - 1, F.shape[2] - 1, parts == H_PARTS | E_PARTS
    for slab in numba.prange(threads):
        first, end = nx * np.int64(slab) // threads, nx * (np.int64(slab) + 1) // threads
        for i0 in range(first, end, tile_x):
            for j0 in range(0, ny, tile_y):
                for i in range(i0, min(i0 + tile_x, end)):
                    for j in range(j0, min(j0 + tile_y, ny)):
                        line(F, H_PARTS if fused and i == first else parts, i, j)
    for slab in range(threads if fused else 0):
        for j in range(ny):
            line(F, E_PARTS, nx * slab // threads, j)


LOOPS = {"six": (1, 2, 4, 8, 16, 32), "four": (3, 4, 24, 32), "two": (H_PARTS, E_PARTS), "one": (H_PARTS | E_PARTS,)}
TILES = [1024, 1, 2, 4, 8, 16, 32, 64]
PARAMETERS = {"loops": LOOPS, "tile_x": TILES, "tile_y": TILES, "threads": range(1, numba.config.NUMBA_NUM_THREADS + 1)}


def advance(F, *, loops, tile_x, tile_y, threads):
    numba.set_num_threads(threads)
    for parts in loops:
        sweep(F, parts, tile_x, tile_y, min(threads, F.shape[1] - 1))


def box(nx, ny, nz):
    """With a bump of Ez off the centre, the same at every height."""
    F = np.zeros((6, nx + 1, ny + 1, nz + 1), np.float32)
    x, y = np.ogrid[1:nx, 1:ny]
    F[5, 1:nx, 1:ny, :nz] = np.exp(-((x / nx - 0.4) ** 2 + (y / ny - 0.45) ** 2) / 0.04)[..., None]
    return F


def strongest_frequency(signal):
    """In cycles a step."""
    spectrum = np.abs(np.fft.rfft(signal * np.hanning(len(signal)), 2**20))
    return spectrum.argmax() / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs=3, default=(96, 80, 64))
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--plot", default="fdtd_tuning.png")
    arguments = parser.parse_args()
    step = precondor.autotune(**PARAMETERS, key=lambda F: F.shape[1:])(advance)
    (nx, ny, nz), signal = arguments.cells, []
    F = box(nx, ny, nz)
    for _ in range(arguments.steps):
        step(F)  # the first few hundred calls are the search
        signal.append(F[5, nx // 2, ny // 2, nz // 2])
    print(report := step.report())
    report.plot().savefig(arguments.plot)
    found, exact = strongest_frequency(np.array(signal)), COURANT / 2 * math.hypot(1 / nx, 1 / ny)
    print(f"The TM110 mode has {found:.6f} cycles a step; the formula gives {exact:.6f}, {found / exact - 1:+.3%}.")


if __name__ == "__main__":
    main()
