"""A chat with the scripted model, in which a tool that pays needs a person's approval."""

import json

import neograph_engine as ng
from graphs import channel

# A budget reserves a model's limits for each call, so the name must be in the engine's catalogue.
MODEL = next(
    model["id"]
    for model in json.loads(ng.provider_model_catalogue_json())["models"]
    if "openai.chat" in model["families"]
    and model.keys() >= {"input_limit", "output_limit"}
)

DEFINITION = {
    "name": "chat",
    "channels": {"messages": {"reducer": "append"}},
    "nodes": {"model": {"type": "llm_call"}, "tools": {"type": "tool_dispatch"}},
    "edges": [
        {"from": ng.START_NODE, "to": "model"},
        {
            "from": "model",
            "condition": "has_tool_calls",
            "routes": {"true": "tools", "false": ng.END_NODE},
        },
        {"from": "tools", "to": "model"},
    ],
}


class Pay(ng.Tool):
    def __init__(self):
        super().__init__()
        self.paid = []

    def get_name(self):
        return "pay"

    def get_definition(self):
        definition = ng.ChatTool()
        definition.name, definition.description = "pay", "Pays an amount"
        definition.parameters = {
            "type": "object",
            "properties": {"euros": {"type": "integer"}},
        }
        return definition

    def execute(self, arguments):
        self.paid.append(arguments["euros"])
        return "paid"


def gate(_call, context):
    if context.resume_value is None:
        return ng.ToolDecision.interrupt("a payment needs approval")
    return ng.ToolDecision.allow()


class Chat:
    """Each method builds a new engine on the store that it is given, as another worker would."""

    def __init__(self, peer, folder, budget=0):
        self.peer, self.budget, self.tool = peer, budget, Pay()
        self.provider = peer.provider()
        hello = [ng.ProviderMessage(ng.ProviderRole.User, [ng.Text("hello")])]
        request = ng.make_provider_request(self.provider, MODEL, hello)
        custody = folder / "custody"
        custody.mkdir(mode=0o700)
        self.archive = ng.NativeArchive.provision(
            str(custody / "records"),
            str(custody / "key"),
            "owner",
            self.provider.prepare(request).descriptor,
        )

    def engine(self, store):
        context = ng.NodeContext(provider=self.provider, model=MODEL, tools=[self.tool])
        engine = ng.GraphEngine.compile(DEFINITION, context, store)
        engine.set_tool_gate(gate)
        return engine

    def config(self, text=None, thread_id="chat"):
        config = ng.RunConfig(thread_id=thread_id)
        if text:
            config.input = {"messages": [{"role": "user", "content": text}]}
        config.resume_if_exists = True
        config.native_history_archive = self.archive
        config.model_token_budget = self.budget
        return config

    def say(self, store, text, reply="ok"):
        self.peer.reply, self.peer.message_extra = reply, {}
        return self.engine(store).run(self.config(text))

    def ask_to_pay(self, store, euros):
        function = {"name": "pay", "arguments": json.dumps({"euros": euros})}
        call = {"id": f"call-{euros}", "type": "function", "function": function}
        self.peer.message_extra = {"tool_calls": [call]}
        return self.engine(store).run(self.config(f"pay {euros}"))

    def approve(self, store):
        self.peer.reply, self.peer.message_extra = "done", {}
        paused = store.load_latest("chat").id
        return self.engine(store).resume_from(self.config(), paused, "yes")

    def heard(self):
        """The conversation as the model was last sent it."""
        return [message["text"] for message in self.peer.logical_requests[-1]]


def last_message(result):
    return channel(result, "messages")[-1]["content"]
