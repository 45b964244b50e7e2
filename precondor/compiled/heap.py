"""A binary min-heap of integers, in the first `size` places of an array."""

from precondor.compiled.jit import Array, kernel


@kernel
def push(heap: Array, size: int, item: int) -> None:
    place = size
    while place > 0 and heap[(place - 1) >> 1] > item:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = item


@kernel
def pop(heap: Array, size: int) -> int:
    least: int = heap[0]
    size -= 1
    item = heap[size]
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= item:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = item
    return least
