"""Recording, replaying and falling back, on the pretend card."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from pretend_card import CARD, Stream, pretend_card

from animator.ops.cuda_graphs import Graphed
from animator.ops.packing import to_cpu
from animator.ops.raster import rasterise
from animator.ops.tensors import to_device


@pytest.fixture
def card(monkeypatch):
    with pretend_card(monkeypatch) as card, torch.no_grad():
        yield card


def chain(values, flags, shift, steps):
    values, flags = to_device(values, shift.device), to_device(flags, shift.device)
    for _ in range(steps):
        values = values.sin() + shift
    return [values, (values.sum(1) > 0) & flags]


def arguments(count, device, steps=30):
    values = torch.arange(count * 3.0).view(count, 3) * count
    return values, values[:, 0] % 2 == 0, torch.full((1, 3), count / 9).to(device), steps


def agrees(result, count, steps=30):
    return all(map(torch.allclose, to_cpu(result), chain(*arguments(count, "cpu", steps))))


def test_batches_are_padded_and_replayed_in_four_launches_and_no_wait(card):
    graphed = Graphed(chain, CARD)
    calls = {count: arguments(count, CARD) for count in (8, 5, 7, 6)}
    results = {count: graphed(*calls[count]) for count in (8, 5)}
    card.launches.clear(), card.waits.clear()
    results |= {count: graphed(*calls[count]) for count in (7, 6)}
    assert (len(card.launches), card.waits, len(card.graphs)) == (8, [], 1)
    assert all(agrees(result, count) for count, result in results.items())


def test_other_sizes_and_python_values_get_their_own_graphs_in_one_pool(card):
    graphed, kinds = Graphed(chain, CARD), [(1, 2), (2, 2), (2, 3)] * 3
    results = [graphed(*arguments(count, CARD, steps)) for count, steps in kinds]
    assert all(agrees(result, *kind) for result, kind in zip(results, kinds, strict=True))
    assert len(card.graphs) == 3 and len({graph.pool() for graph in card.graphs}) == 1


def test_a_graphed_function_becomes_part_of_one_that_calls_it(card):
    outer = Graphed(Graphed(chain, CARD), CARD)
    assert all(agrees(outer(*arguments(count, CARD)), count) for count in (3, 4, 3))
    assert len(card.graphs) == 1


def test_threads_share_a_function_on_the_same_stream_and_on_others(card):
    graphed, streams = Graphed(chain, CARD), [Stream(), Stream()]

    @torch.no_grad()
    def work(number):
        with torch.cuda.stream(streams[number % 2]):
            return all(agrees(graphed(*arguments(5 + number, CARD)), 5 + number) for _ in range(6))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(4)))
    assert len({graph.pool() for graph in card.graphs}) == 2 and card.refused == []


@pytest.mark.parametrize(
    "function",
    [
        lambda values: values * float(values.max()),
        lambda values: values[values[:, 0] > -1],
        lambda values: values[:, [0, 2]],
        lambda values: values + to_device(torch.ones(3), values.device),
        lambda values: values + values.new_tensor([1, 2, 3]),
    ],
)
def test_a_capture_that_fails_falls_back_to_plain_launches_for_good(card, function):
    graphed = Graphed(function)
    for values in torch.rand(4, 2, 3):
        assert torch.allclose(graphed(values.to(CARD)).cpu(), function(values))
    assert len(card.refused) == 1 and not card.graphs


def test_the_pretend_card_notices_what_a_graph_has_baked_in(card):
    state = SimpleNamespace(number=1, tensor=torch.ones(1, device=CARD))
    by_number, by_tensor = Graphed(lambda values: values * state.number), Graphed(lambda values: values * state.tensor)
    values, card.checks_replays = torch.ones(2, device=CARD), True
    for graphed in (by_number, by_tensor) * 2:
        graphed(values)
    state.number, state.tensor = 2, state.tensor * 2
    with pytest.raises(RuntimeError, match="differs from a plain call"):
        by_number(values)
    with pytest.raises(RuntimeError, match="memory that was freed"):
        by_tensor(values)


def test_graphs_can_be_turned_off_and_leave_training_alone(card, monkeypatch):
    graphed = Graphed(chain, CARD)
    with torch.enable_grad():
        assert all(agrees(graphed(*arguments(2, CARD)), 2) for _ in range(3))
    monkeypatch.setenv("ANIMATOR_CUDA_GRAPHS", "0")
    assert all(agrees(graphed(*arguments(2, CARD)), 2) for _ in range(3))
    assert not card.graphs


def does_not_build(*arguments):
    raise RuntimeError("Failed to find C compiler")


def gives_zeros(vertices, values, triangles, height, width):
    return values.new_zeros(len(vertices), height, width, 2)


@pytest.mark.parametrize("kernel", [None, does_not_build, gives_zeros])
def test_without_a_working_triton_torch_rasterises_and_no_capture_is_tried(card, monkeypatch, kernel):
    monkeypatch.setitem(sys.modules, "animator.ops.triton_kernels", kernel and SimpleNamespace(rasterise=kernel))
    values, triangles = torch.tensor([[1.0, 2], [3, 4], [5, 9]]), torch.tensor([[0, 1, 2]])
    on_card = values.to(CARD)
    graphed = Graphed(lambda vertices: rasterise(vertices, on_card, triangles, 8, 8), CARD)
    for size in (5.2, 7.2, 9.2):
        vertices = torch.tensor([[[0, 0, 0], [size, 0, 0], [0, size, 0]]])
        assert torch.allclose(graphed(vertices).cpu(), rasterise(vertices, values, triangles, 8, 8))
    assert card.refused == [] and not card.graphs
