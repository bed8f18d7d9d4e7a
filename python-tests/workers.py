"""Workers that chat with the scripted model, and the code blocks of the docs."""

import copy
import re
from pathlib import Path

import neograph_engine as ng
import neograph_pg
from chats import DEFINITION, Pay, gate
from models import NAME

neograph_pg.register_nodes()
PORTABLE = "portable_llm_call"


def code_blocks(page, language="python"):
    text = (Path(__file__).parent.parent / page).read_text()
    return re.findall(f"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


class Receipted(Pay):
    def execute(self, arguments):
        # Gemini takes only an object as a tool's result.
        return f'{{"receipt": "{super().execute(arguments)}"}}'


class Worker:
    """An engine, a provider and a tool of its own, which share only `store` with other workers."""

    def __init__(self, model, store, node=PORTABLE, archive=None, graph=(), **context):
        self.model, self.archive, self.tool = model, archive, Receipted()
        definition = {**copy.deepcopy(DEFINITION), **dict(graph)}
        definition["nodes"]["model"]["type"] = node
        context = {"model": NAME, "tools": [self.tool], **context}
        self.context = ng.NodeContext(provider=model.provider(), **context)
        self.engine = ng.GraphEngine.compile(definition, self.context, store)
        self.engine.set_tool_gate(gate)

    def config(self, text=None, thread_id="chat", **settings):
        config = ng.RunConfig(thread_id=thread_id, resume_if_exists=True)
        if text:
            config.input = {"messages": [{"role": "user", "content": text}]}
        config.native_history_archive = self.archive
        for name, value in settings.items():
            setattr(config, name, value)
        return config

    def say(self, text, reply="ok", euros=None, **settings):
        self.model.text, self.model.euros = reply, euros
        return self.engine.run(self.config(text, **settings))

    def approve(self, thread_id="chat"):
        self.model.text, self.model.euros = "all done", None
        return self.engine.resume(thread_id, "yes")


def new_archive(model, folder):
    """An archive for `llm_call`, whose records are in `folder / "records"`."""
    folder.mkdir(mode=0o700)
    places = str(folder / "records"), str(folder / "key")
    return ng.NativeArchive.provision(*places, "owner", model.descriptor())
