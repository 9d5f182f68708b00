"""The fast path of recurrent layers: XLA-compiled loops over blocks, with a custom gradient.

Only what depends on the previous step is inside the compiled loops. The input's projection and the
gradients of input and weights are one matrix product a block, which other cores can take on.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from newbob.models.layers.blocks import Blocks, as_table
from newbob.models.layers.cells import Cell, State, Tensors
from newbob.models.layers.steps import add_gradients, backward_steps, forward_steps, product

_BLOCKS_IN_FLIGHT = 4


def run_compiled(
    cell: Cell, w: Tensors, x: tf.Tensor, lengths: tf.Tensor, state: State, backwards: bool
) -> tuple[tf.Tensor, State]:
    """The outputs [B, T, size] and the last state of one direction."""
    blocks = Blocks(lengths, tf.shape(x)[1], backwards, cell.units)
    features, size = x.shape[-1], cell.state_sizes[-1]

    @tf.custom_gradient
    def run(x: tf.Tensor, state: State, w: Tensors) -> tuple[Any, Callable[..., Any]]:
        table = as_table(x, features)
        flipped = {name: tf.transpose(value) for name, value in w.items()}
        outputs, last, saved = _forward(cell, w, flipped, blocks, table, state)

        def gradient(d_outputs: tf.Tensor, *d_last: tf.Tensor) -> list[tf.Tensor]:
            d_table = as_table(tf.convert_to_tensor(d_outputs), size)
            d_last = tuple(tf.convert_to_tensor(each) for each in d_last)
            d_x, d_state, d_w = _backward(cell, w, flipped, blocks, table, saved, d_table, d_last)
            return tf.nest.flatten((d_x, d_state, d_w))

        return (outputs, *last), gradient

    outputs, *last = run(x, state, w)
    return outputs, tuple(last)


def _forward(
    cell: Cell, w: Tensors, flipped: Tensors, blocks: Blocks, table: tf.Tensor, first: State
) -> tuple[tf.Tensor, State, dict[str, tf.TensorArray]]:
    """The outputs, the last state, and for each block what the gradient needs."""
    inner = _inner(w), _inner(flipped)

    def run_block(block: tf.Tensor, state: State, kept: Any) -> tuple[State, Any]:
        x = product(blocks.read(table, block), w["kernel"])
        state, *results = forward_steps(cell, *inner, x, blocks.remaining(block), state)
        return state, _write(kept, block, tuple(results))

    sizes = cell.state_sizes[-1], cell.saved_sizes
    kept = tf.nest.map_structure(lambda size: _array(blocks.count, size), sizes)
    last, (outputs, saved) = _over_blocks(run_block, blocks, first, kept, descending=False)
    return blocks.join(outputs), last, saved


def _backward(
    cell: Cell,
    w: Tensors,
    flipped: Tensors,
    blocks: Blocks,
    table: tf.Tensor,
    saved: dict[str, tf.TensorArray],
    d_table: tf.Tensor,
    d_last: State,
) -> tuple[tf.Tensor, State, Tensors]:
    """The gradients of the input, the first state and the weights."""
    inner = _inner(flipped), _inner(w)

    def run_block(block: tf.Tensor, d_state: State, kept: Any) -> tuple[State, Any]:
        d_x, d_w = kept
        values = {name: each.read(block) for name, each in saved.items()}
        d_outputs = blocks.read(d_table, block)
        remaining = blocks.remaining(block)
        d_state, terms = backward_steps(cell, *inner, values, d_outputs, remaining, d_state)
        d_x = d_x.write(block, product(terms["d_x"], flipped["kernel"]))
        return d_state, (d_x, add_gradients(cell, d_w, blocks.read(table, block), values, terms))

    kept = _array(blocks.count, table.shape[1]), tf.nest.map_structure(tf.zeros_like, w)
    d_first, (d_x, d_w) = _over_blocks(run_block, blocks, d_last, kept, descending=True)
    return blocks.join(d_x), d_first, d_w


def _over_blocks(
    run_block: Callable[..., Any], blocks: Blocks, start: State, kept: Any, descending: bool
) -> tuple[State, Any]:
    """Carry a state from `start` through the blocks of each tile, and `kept` through them all."""
    tiled = tuple(blocks.tile(each) for each in start)

    def body(done: tf.Tensor, state: State, ends: Any, kept: Any) -> tuple[Any, ...]:
        block = blocks.count - 1 - done if descending else done
        tile, fresh = block // blocks.per_tile, tf.equal(done % blocks.per_tile, 0)
        state = tuple(
            tf.where(fresh, tf.gather(new, tile), old)
            for new, old in zip(tiled, state, strict=True)
        )
        state, kept = run_block(block, state, kept)
        return done + 1, state, _write(ends, tile, state), kept

    ends = tuple(_array(blocks.tiles, each.shape[1]) for each in start)
    _, _, ends, kept = tf.while_loop(
        lambda done, *_: done < blocks.count,
        body,
        (0, tuple(each[0] for each in tiled), ends, kept),
        parallel_iterations=_BLOCKS_IN_FLIGHT,
    )
    return tuple(each.concat()[: tf.shape(start[0])[0]] for each in ends), kept


def _inner(w: Tensors) -> Tensors:
    """Without the input kernel, layers of different input widths share one compiled loop."""
    return {name: value for name, value in w.items() if name != "kernel"}


def _array(size: tf.Tensor, width: int) -> tf.TensorArray:
    return tf.TensorArray(tf.float32, size, element_shape=[None, width], clear_after_read=False)


def _write(arrays: Any, index: tf.Tensor, values: Any) -> Any:
    return tf.nest.map_structure(lambda array, value: array.write(index, value), arrays, values)
