"""A tiny teacher that knows what the planted words are about, and some words that no planted document has."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

from tests.dbn.planted import topic_words

SYNONYMS = ["apple", "river", "stone", "cloud", "tiger", "bread", "violin", "marble"]  # one for each topic


def save_teacher(folder, knowing=True):
    topics = {word: topic for topic, synonym in enumerate(SYNONYMS) for word in (*topic_words(topic), synonym)}
    vocabulary = {word: number for number, word in enumerate(["[PAD]", "[UNK]", *topics])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]").save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = BertModel(BertConfig(vocab_size=len(vocabulary), **sizes))
    table = model.embeddings.word_embeddings.weight.detach()
    table[1:] = torch.randn(16)
    if knowing:
        table[2:] = torch.randn(len(SYNONYMS), 16)[list(topics.values())]
    model.save_pretrained(folder)
    return str(folder)
