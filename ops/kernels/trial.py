"""Use nearkin in each way that reaches a kernel, on made-up documents, so that numba compiles them all."""

import json
import os
import random
import socket
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

NEARKIN = [sys.executable, "-m", "workers"]
DOCUMENTS = 1200  # enough that a search does not simply score them all
chance = random.Random(0)
TOPICS = [["".join(chance.choices(string.ascii_lowercase, k=7)) for _ in range(100)] for _ in range(6)]
WORD = TOPICS[0][0]
PROSE = "The otters were swimming in <b>rivers</b> of CamelCase. Über die Straße, о книгах, 東京の図書館 ﬁne"


def document(number):
    topic = number % len(TOPICS)
    words = chance.choices(TOPICS[topic], k=40)
    text = " ".join([*words, f"own{number}", PROSE * (number % 7 == 0)])
    meta = {"topic": topic, "tags": words[:2], "at": f"2026-01-{number % 28 + 1:02}"}
    return {"id": f"d{number}", "title": " ".join(words[:3]), "text": text, "label": f"t{topic}", "meta": meta}


def save_teacher(folder):
    """Its word vectors tell the topics apart, so the model gets a table of meanings, and nothing is downloaded."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    words = ["[PAD]", "[UNK]", *(word for topic in TOPICS for word in topic)]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]").save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = BertModel(BertConfig(vocab_size=len(words), **sizes))
    model.embeddings.word_embeddings.weight.detach()[2:] = torch.randn(len(TOPICS), 16).repeat_interleave(100, 0)
    model.save_pretrained(folder)


def ask(http):
    subjects = [{"id": "d0"}, {"text": f"{WORD} {PROSE}"}, {"like": ["d0", "d6"], "unlike": ["d1"]}]
    options = [{}, {"by": "vector"}, {"by": "bits"}, {"why": True, "diversity": 0.5, "fresh": "at", "exclude": ["d12"]}]
    conditions = [[], ["topic=0"], ["topic!=0", "at>=2026-01-02"], [f"tags={WORD} OR topic>4"]]
    queries = [
        subject | option | {"where": where} for subject in subjects for option in options for where in conditions
    ]
    queries += [{"text": WORD[:-1] + "é"}, {"text": f"{WORD} {WORD[:3]}", "typing": True}]
    for body in [*queries, {"queries": queries}]:
        http.post("/related", json=body).raise_for_status()
    for path in ("/duplicates", "/list?where=topic=1", "/titles?part=ab", "/codes", "/documents/d0"):
        http.get(path).raise_for_status()


def write(http, events):
    http.post("/documents?wait=true&seconds=300", json=events).raise_for_status()


def wait_until_ready(http, server):
    while server.poll() is None:
        try:
            return http.get("/readyz").raise_for_status()
        except httpx.HTTPError:
            time.sleep(0.2)
    sys.exit("serve stopped")


def use(http):
    documents = [document(number) for number in range(DOCUMENTS)]
    write(http, [*documents, documents[0] | {"id": "copy"}, {"id": "long", "text": " ".join(map(str, documents))}])
    write(http, [{"id": f"d{number}", "picked": [f"d{number + 6}"]} for number in range(300)])
    ask(http)
    subprocess.run([*NEARKIN, "train"], check=True)
    while not http.get("/status").json()["replica"].get("model"):
        time.sleep(0.2)
    write(http, [document(DOCUMENTS), document(2), {"id": "d3", "deleted": True}])
    ask(http)
    for path in ("/map", "/topics", "/topics/distribution?id=d0", "/classify?id=d0&why=true", "/check"):
        http.get(path).raise_for_status()
    http.post("/map", json={"text": WORD}).raise_for_status()
    for command in (["train"], ["related", "d0", "--why"], ["related", "--all"], ["add", "-"]):
        subprocess.run(
            [*NEARKIN, *command], input=json.dumps(document(4)).encode(), stdout=subprocess.DEVNULL, check=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        save_teacher(teacher := str(Path(home, "teacher")))
        os.environ.update(NEARKIN_HOME=home, NEARKIN_PORT=str(port), NEARKIN_TEACHER=teacher, NEARKIN_LAYERS="64-32")
        os.environ["OMP_NUM_THREADS"] = "1"
        with (
            subprocess.Popen([*NEARKIN, "serve"]) as server,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as http,
        ):
            try:
                wait_until_ready(http, server)
                use(http)
            finally:
                server.terminate()
