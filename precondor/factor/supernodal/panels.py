"""The layout of a supernodal factor: dense panels of columns, their rows, and which panel updates which."""

from typing import NamedTuple

import numpy as np

from precondor.compiled.jit import Array, kernel, signed, unsigned
from precondor.factor.graph import Compressed, Graph
from precondor.factor.tree import ROOT, Tree

WIDEST = 192  # a wider supernode is cut up, so that threads can share it and Ctrl-C is heard
# What merging a child into its parent adds and saves, in nanoseconds. A zero is read again by every substitution.
_STORED_ZERO, _MULTIPLICATION, _SCATTERED_ENTRY, _SUPERNODE = 20.0, 0.03, 0.6, 500.0

PANEL = np.dtype(
    [
        ("first", np.int32),  # column
        ("width", np.int32),
        ("height", np.int32),  # with its own columns' rows
        ("parent", np.int32),
        ("rows", np.int64),  # where they begin
        ("values", np.int64),
        ("updates", np.int64),
        ("multiplications", np.float64),  # in the updates that it takes and in its elimination, for one triangle
        ("scattered", np.float64),  # entries of those updates
    ]
)
# `count` rows of the source, from `offset` on, are columns of the target.
UPDATE = np.dtype([("source", np.int32), ("offset", np.int32), ("count", np.int32)])


class Layout(NamedTuple):
    """An empty panel ends the list, and marks the end of the others' values and updates."""

    panels: Array
    rows: Array
    updates: Array

    @property
    def n(self) -> int:
        return int(self.panels["first"][-1])

    @property
    def entries(self) -> int:
        """In one triangle."""
        return int(self.panels["values"][-1])

    @property
    def tallest(self) -> int:
        return int(self.panels["height"].max())

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self)


class _Supernodes(NamedTuple):
    first: Array  # column; one more ends the last
    rows: Array  # likewise
    parent: Array


def layout_of(nodes: Compressed, tree: Tree, glued: Array) -> tuple[Layout, Array]:
    """Also the order of the unknowns. A `glued` node shares a panel with its parent."""
    graph, steps = nodes.graph, len(tree.order)
    root, widths = np.empty(steps, np.int32), tree.widths.copy()
    _amalgamate(tree, glued, root, widths, *np.empty((2, steps), np.int32))
    roots = np.flatnonzero(root == np.arange(steps, dtype=np.int32))
    number = np.full(steps + 1, ROOT, np.int32)
    number[roots] = np.arange(len(roots))
    number[:-1] = number[root]
    order, widths, below = tree.order[np.argsort(root, kind="stable")], widths[roots], tree.heights - tree.widths
    supernodes = _Supernodes(_starts(widths), _starts(widths + below[roots]), number[tree.parent[roots]])
    supernode_of, rows = np.empty(steps, np.int32), np.empty(supernodes.rows[-1], np.uint32)
    supernode_of[tree.order] = number[:-1]
    _list_rows(graph, order, supernode_of, supernodes, supernodes.rows.copy(), np.full(len(roots), ROOT), rows)
    unknowns = nodes.expanded(order)
    panels = np.zeros(len(roots) + 3 * len(unknowns) // WIDEST + 1, PANEL)
    panel_of = np.empty(len(unknowns), np.int32)
    panels = panels[: _cut(supernodes, glued[nodes.node_of[unknowns]], panels, panel_of) + 1]
    counted = _find_updates(Layout(panels, rows, np.empty(0, UPDATE)), panel_of)
    layout = Layout(panels, rows, np.empty(counted, UPDATE))
    _find_updates(layout, panel_of)
    return layout, unknowns


def _starts(sizes: Array) -> Array:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


@kernel
def _amalgamate(tree: Tree, glued: Array, root: Array, widths: Array, child: Array, sibling: Array) -> None:
    """Merges a child into its parent where the zeros cost less than the child's own updates. The tallest goes first."""
    for k in range(len(root)):
        child[k], root[k] = ROOT, k
    for k in range(len(root)):
        below, c = tree.heights[k] - tree.widths[k], signed(child[k])
        while c != ROOT:
            own, merged = float(tree.heights[c] - tree.widths[c]), float(widths[k] + below)
            added = widths[c] * (merged - own) * (_STORED_ZERO + _MULTIPLICATION * (merged + own + widths[c]))
            if added < _SUPERNODE + _SCATTERED_ENTRY * own * own / 2 or glued[tree.order[c]]:
                root[c] = k
                widths[k] += widths[c]
            c = sibling[c]
        parent = tree.parent[k]
        if parent != ROOT:
            eldest = child[parent]
            if eldest == ROOT or below >= tree.heights[eldest] - tree.widths[eldest]:
                sibling[k], child[parent] = eldest, k
            else:
                sibling[k], sibling[eldest] = sibling[eldest], k
    for k in range(len(root) - 1, -1, -1):
        root[k] = root[root[k]]


@kernel
def _list_rows(
    graph: Graph, order: Array, supernode_of: Array, supernodes: _Supernodes, free: Array, seen: Array, rows: Array
) -> None:
    """A row is in every supernode on the way up from its entries. Rows are taken in order, so the lists are sorted."""
    row = 0
    for node in order:
        own, weight = supernode_of[node], graph.weights[node]
        for j in graph.neighbours[graph.starts[node] : graph.starts[node + 1]]:
            s = unsigned(supernode_of[j])
            while s <= unsigned(own) and seen[s] != row:
                for k in range(weight):
                    rows[unsigned(free[s] + k)] = row + k
                free[s] += weight
                seen[s], s = row, unsigned(supernodes.parent[s])
        row += weight


@kernel
def _cut(supernodes: _Supernodes, glued: Array, panels: Array, panel_of: Array) -> int:
    """Returns the number of panels. None is wider than WIDEST."""
    count = values = 0
    for s in range(len(supernodes.parent)):
        first, end = supernodes.first[s], supernodes.first[s + 1]
        while first < end:
            pieces = (end - first + WIDEST - 1) // WIDEST
            width = (end - first) // pieces
            width -= pieces > 1 and glued[first + width - 1]
            panel = panels[count]
            panel.first, panel.width, panel.values = first, width, values
            panel.rows = supernodes.rows[s] + first - supernodes.first[s]
            panel.height = supernodes.rows[s + 1] - panel.rows
            for column in range(first, first + width):
                panel_of[column] = count
            count, first, values = count + 1, first + width, values + width * signed(panel.height)
    panels[count].first, panels[count].values = len(panel_of), values
    return count


@kernel
def _find_updates(layout: Layout, panel_of: Array) -> int:
    """Without room for them, counts them and their cost. With room, lists each panel's, by rising source."""
    panels, updates, total = layout.panels, layout.updates, 0
    for p in range(len(panels) - 2, -1, -1):
        source = panels[p]
        rows, offset = layout.rows[source.rows : source.rows + source.height], signed(source.width)
        source.parent = panel_of[rows[offset]] if offset < len(rows) else ROOT
        while offset < len(rows):
            target, end = panels[panel_of[rows[offset]]], offset + 1
            while end < len(rows) and rows[end] < target.first + target.width:
                end += 1
            if len(updates):
                target.updates -= 1
                update = updates[target.updates]
                update.source, update.offset, update.count = p, offset, end - offset
            else:
                entries = float((end - offset) * (len(rows) - offset))
                target.updates += 1
                target.scattered += entries
                target.multiplications += entries * source.width
            offset = end
    if not len(updates):
        for panel in panels:
            total = panel.updates = total + panel.updates
            panel.multiplications += float(panel.width) ** 2 * (panel.height - panel.width / 1.5) / 2
    return total
