"""A priority queue of a growing tree's nodes, in the order in which they are to be split."""
from fastboost._kernels.grow.structs cimport Node


ctypedef struct NodeHeap:  # a binary heap, whose first node is nodes[0]
    Node** nodes
    Py_ssize_t count
    int depth_sign  # 1 puts deeper nodes first, -1 shallower ones, and 0 ignores the depth


cdef inline bint precedes(const Node* a, const Node* b, int depth_sign) noexcept nogil:
    # Whether node `a` is split before node `b`: by depth, then by gain, then by order of creation.
    if depth_sign and a.depth != b.depth:
        return (a.depth - b.depth) * depth_sign > 0
    return a.priority > b.priority if a.priority != b.priority else a.number < b.number


cdef inline void push(NodeHeap* heap, Node* node) noexcept nogil:
    cdef Py_ssize_t place = heap.count
    heap.count += 1
    while place and precedes(node, heap.nodes[(place - 1) // 2], heap.depth_sign):
        heap.nodes[place] = heap.nodes[(place - 1) // 2]
        place = (place - 1) // 2
    heap.nodes[place] = node


cdef inline Node* pop(NodeHeap* heap) noexcept nogil:
    # Removes and returns the first node. The heap must not be empty.
    cdef Node* first = heap.nodes[0]
    cdef Py_ssize_t place = 0, child = 1
    heap.count -= 1
    cdef Node* last = heap.nodes[heap.count]
    while child < heap.count:
        child += child + 1 < heap.count and precedes(heap.nodes[child + 1], heap.nodes[child], heap.depth_sign)
        if precedes(last, heap.nodes[child], heap.depth_sign):
            break
        heap.nodes[place] = heap.nodes[child]
        place, child = child, 2 * child + 1
    heap.nodes[place] = last
    return first
