"""Checkpoints and small graphs for the real engine."""

import itertools

import neograph_engine as ng

_types = itertools.count()


def checkpoint(thread_id, value, parent=None):
    saved = ng.Checkpoint()
    saved.id = ng.Checkpoint.generate_id()
    saved.thread_id = thread_id
    if parent:
        saved.parent_id, saved.step = parent.id, parent.step + 1
    version = saved.step + 1
    saved.channel_values = {
        "channels": {"value": {"value": value, "version": version}},
        "global_version": version,
    }
    return saved


def value_of(loaded):
    return loaded.channel_values["channels"]["value"]["value"]


def fields(loaded):
    """Every field as text, in which the order of keys counts."""
    return repr(
        [
            (n, getattr(loaded, n))
            for n in dir(loaded)
            if n[0] != "_" and n != "generate_id"
        ]
    )


def channel(result, name):
    return result.output["channels"][name]["value"]


class _Node(ng.GraphNode):
    def __init__(self, name, work):
        super().__init__()
        self.name, self.work = name, work

    def get_name(self):
        return self.name

    def run(self, given):
        return self.work(self.name, given)


def node(work):
    """The definition of a node that runs `work(name, input)`."""
    kind = f"test_{next(_types)}"
    ng.NodeFactory.register_type(kind, lambda name, *_: _Node(name, work))
    return {"type": kind}


def definition(*stages):
    """Each stage maps names to nodes, which run after all those of the stage before."""
    names = [[ng.START_NODE], *stages, [ng.END_NODE]]
    return {
        "name": "graph",
        "channels": {"input": {"reducer": "overwrite"}, "log": {"reducer": "append"}},
        "nodes": {name: node for stage in stages for name, node in stage.items()},
        "edges": [
            {"from": source, "to": target}
            for sources, targets in zip(names, names[1:])
            for source in sources
            for target in targets
        ],
    }


def note(name, given):
    return [ng.ChannelWrite("log", [f"{name}: {given.state.get('input')}"])]


def ask(name, given):
    if given.ctx.resume_value is None:
        raise ng.NodeInterrupt({"asks": name}, reason="approval")
    return [ng.ChannelWrite("log", [f"{name}: {given.ctx.resume_value}"])]


def approval(store, pay=note):
    """An engine whose runs pause at "approve", and then run "pay"."""
    graph = definition(
        {"order": node(note)}, {"approve": node(ask)}, {"pay": node(pay)}
    )
    return ng.GraphEngine.compile(graph, ng.NodeContext(), store)


def order(thread_id, text="pay 999"):
    return ng.RunConfig(thread_id=thread_id, input={"input": text})


def receipt(text="pay 999"):
    """The log of an `order` that was resumed with "yes"."""
    return [f"order: {text}", "approve: yes", f"pay: {text}"]
