"""Small, randomly initialised models of the `transformers` library, against a loop of backward passes."""

import pytest
import torch

import plait.torch as func

from .oracles import detached_parameters, loop, parameter_gradients

BATCH, LENGTH, WORDS, CLASSES = 3, 5, 13, 3
LAYERS = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = LAYERS | {"vocab_size": WORDS, "max_position_embeddings": 16, "pad_token_id": 0}
DECODER = TEXT | {"num_key_value_heads": 1, "head_dim": 4, "bos_token_id": 1, "eos_token_id": 2}
IMAGE = {"image_size": 8, "patch_size": 4, "num_channels": 3}


def text():
    """Sequences of different lengths."""
    mask = (torch.arange(LENGTH) < LENGTH - torch.arange(BATCH)[:, None]).long()
    return {"input_ids": torch.randint(3, WORDS, (BATCH, LENGTH)) * mask, "attention_mask": mask}


def words():
    inputs = text()
    return inputs | {"labels": inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)}


def sentences():
    return text() | {"labels": torch.randint(CLASSES, (BATCH,))}


def images():
    return {"pixel_values": torch.randn(BATCH, 3, 8, 8), "labels": torch.randint(CLASSES, (BATCH,))}


MODELS = {
    "BertForMaskedLM": (TEXT, words),
    "BertForSequenceClassification": (TEXT | {"attn_implementation": "eager"}, sentences),
    "RobertaForSequenceClassification": (TEXT, sentences),
    "GPT2LMHeadModel": (TEXT | {"bos_token_id": 1, "eos_token_id": 2}, words),
    "GPT2ForSequenceClassification": (TEXT | {"bos_token_id": 1, "eos_token_id": 2}, sentences),
    "GPTNeoXForCausalLM": (TEXT | {"rotary_pct": 0.5}, words),
    "LlamaForCausalLM": (DECODER | {"tie_word_embeddings": True}, words),
    "MistralForCausalLM": (DECODER | {"sliding_window": 2}, words),
    "Gemma2ForCausalLM": (DECODER | {"attn_implementation": "eager"}, words),
    "T5ForConditionalGeneration": (
        {"vocab_size": WORDS, "d_model": 8, "d_kv": 4, "d_ff": 12, "num_layers": 1, "num_heads": 2}
        | {"decoder_start_token_id": 0},
        words,
    ),
    "ViTForImageClassification": (LAYERS | IMAGE, images),
    "SwinForImageClassification": (
        IMAGE | {"patch_size": 2, "embed_dim": 4, "depths": [2], "num_heads": [2], "window_size": 2},
        images,
    ),
    "ResNetForImageClassification": ({"embedding_size": 4, "hidden_sizes": [8, 8], "depths": [1, 1]}, images),
    "ConvNextForImageClassification": (
        IMAGE | {"num_stages": 2, "hidden_sizes": [4, 6], "depths": [1, 1], "layer_scale_init_value": 0.5},
        images,
    ),
}


def built(name):
    import transformers  # It takes seconds to import.

    kind = getattr(transformers, name)
    settings, inputs = MODELS[name]
    model = kind(kind.config_class(**settings, num_labels=CLASSES, initializer_range=0.5)).eval()
    return model, {key: batch[:, None] for key, batch in inputs().items()}


def per_example_gradients(model, **options):
    loss = lambda parameters, example: func.functional_call(model, parameters, (), example).loss
    return func.vmap(func.grad(loss), (None, 0), **options)


def by_backward(model, batch, seed=None):
    def gradients(index):
        if seed is not None:
            torch.manual_seed(seed)
        return parameter_gradients(model, model(**{key: each[index] for key, each in batch.items()}).loss)

    return loop(gradients, range(BATCH))


def close(got, want):
    # These models compute norms, rotations and losses in float32, whatever their dtype is.
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_per_example_gradients_equal_a_loop(name):
    model, batch = built(name)
    close(per_example_gradients(model)(detached_parameters(model), batch), by_backward(model, batch))


@pytest.mark.parametrize("name", ["BertForSequenceClassification", "T5ForConditionalGeneration"])
def test_training_mode_with_dropout_and_gradient_checkpointing(name):
    model, batch = built(name)
    want = by_backward(model.train(), batch, seed=1)
    model.gradient_checkpointing_enable()
    torch.manual_seed(1)
    close(per_example_gradients(model, randomness="same")(detached_parameters(model), batch), want)


@pytest.mark.parametrize("name", ["BertForMaskedLM", "LlamaForCausalLM"])
def test_one_trace_serves_other_masks(name):
    model, batch = built(name)
    compiled = func.compile(per_example_gradients(model))
    for each in batch, {key: each.flip(0) for key, each in batch.items()}:
        close(compiled(detached_parameters(model), each), by_backward(model, each))
    assert compiled.cache_size == 1
