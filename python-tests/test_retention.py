"""A run that is paused anywhere ends the same after any prune, expire or convert as without."""

import random
from collections import Counter

import neograph_engine as ng
import pytest
from database import eventually
from graphs import ask, channel, checkpoint, definition, node, note, order


class Scenario:
    """A graph, and the edits between its pauses, that depend only on the seed."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.executions = Counter()
        self.graph = self.make("", depth=0)

    def counted(self, work):
        def run(name, given):
            self.executions[name] += 1
            return work(name, given)

        return node(run)

    def make(self, path, depth):
        choose = self.random
        stages = []
        for stage in range(
            choose.randint(2, 3) if depth == 0 else choose.randint(1, 2)
        ):
            width = choose.choice([1, 1, 2, 3] if depth else [1, 2, 3, 6])
            names = [f"{path}n{stage}{place}" for place in range(width)]
            stages.append({name: self.make_node(name, depth) for name in names})
        if depth == 0:
            stages.append({"last": self.counted(ask)})
        graph = definition(*stages)
        for pause in ("interrupt_before", "interrupt_after"):
            graph[pause] = [name for name in graph["nodes"] if choose.random() < 0.08]
        return graph

    def make_node(self, name, depth):
        if depth < 2 and self.random.random() < 0.25:
            return {
                "type": "subgraph",
                "definition": self.make(name, depth + 1),
                "input_map": {"input": "input"},
                "output_map": {"log": "log"},
                "persistence": self.random.choice(
                    ["legacy", "per_invocation", "per_thread"]
                ),
            }
        return self.counted(self.random.choice([note, ask]))

    def play(self, store, while_paused):
        engine = ng.GraphEngine.compile(self.graph, ng.NodeContext(), store)
        result = engine.run(order("run"))
        for pause in range(200):
            if not result.interrupted:
                return channel(result, "log"), self.executions
            while self.random.random() < 0.2:
                engine.update_state("run", {"input": f"edit {pause}"})
            while_paused()
            result = engine.resume("run", f"yes {pause}")
        pytest.fail("the run never ended")


def expire_all_that_may_go(store):
    # Once a thread that was written later has gone, the run's were old enough too.
    store.save(checkpoint("bystander", 0))
    eventually(lambda: store.expire(0.001) and not store.load_latest("bystander"))


@pytest.mark.parametrize("seed", range(12))
def test_maintenance_changes_nothing_for_a_paused_run(seed, open_store, command):
    choose = random.Random(-seed)
    store = open_store(storage=choose.choice(["compatible", "compact"]))
    expected = Scenario(seed).play(store, lambda: None)
    store.drop_schema()

    chores = [
        lambda: store.prune(1),
        lambda: store.prune(choose.randint(1, 4)),
        lambda: expire_all_that_may_go(store),
        lambda: command("convert", "--to", choose.choice(["compatible", "compact"])),
    ]
    assert Scenario(seed).play(store, lambda: choose.choice(chores)()) == expected
    command("verify")


def test_twenty_five_approvals_survive_pruning(store):
    executions = Counter()

    def counted(name, given):
        writes = ask(name, given)
        executions[name] += 1
        return writes

    askers = {f"ask{number}": node(counted) for number in range(25)}
    graph = definition({"order": node(note)}, askers)
    engine = ng.GraphEngine.compile(graph, ng.NodeContext(), store)
    result = engine.run(order("run"))
    while result.interrupted:
        store.prune(1)
        result = engine.resume("run", "yes")
    assert executions == Counter(askers.keys())
    assert len(channel(result, "log")) == 26


@pytest.mark.parametrize("persistence", ["legacy", "per_invocation", "per_thread"])
def test_erasing_a_thread_erases_its_subgraphs_at_every_depth(
    store, database, persistence
):
    graph = definition({"note": node(note)}, {"ask": node(ask)})
    for _ in range(2):
        child = {"type": "subgraph", "definition": graph, "persistence": persistence}
        graph = definition({"note": node(note)}, {"child": child})
    engine = ng.GraphEngine.compile(graph, ng.NodeContext(), store)
    for thread_id, text in [("run", "card 4111"), ("run-2", "card 5500")]:
        assert engine.run(order(thread_id, text)).interrupted
    threads = "SELECT count(DISTINCT thread_id) FROM neograph_checkpoints"
    assert database.run(threads) == 6

    store.delete_thread("run")
    assert database.run(threads) == 3
    assert not database.holds("card 4111")
    assert "note: card 5500" in channel(engine.resume("run-2", "yes"), "log")
