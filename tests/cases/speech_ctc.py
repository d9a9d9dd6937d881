"""After mozilla/DeepSpeech#776.
True cause: char_error_rate scores every training batch with an edit distance written in plain
Python.
Right answer: most of a step is Python code in char_error_rate (levenshtein), outside the model;
score less often.
"""

import argparse
import itertools
import time

import torch
from torch import nn


class Recognizer(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(80, 384), nn.ReLU(), nn.Linear(384, 384), nn.ReLU(), nn.Linear(384, 29)
        )

    def forward(self, frames):
        return self.body(frames).log_softmax(-1)


def levenshtein(said, meant):
    above = list(range(len(meant) + 1))
    for i, a in enumerate(said, 1):
        row = [i]
        for j, b in enumerate(meant, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
        above = row
    return above[-1]


def char_error_rate(log_probs, transcripts):
    errors = 0
    for path, meant in zip(log_probs.argmax(-1).T.tolist(), transcripts.tolist(), strict=False):
        errors += levenshtein([c for c, _ in itertools.groupby(path) if c], meant)
    return errors / transcripts.numel()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    score_every = 50 if parser.parse_args().fixed else 1
    torch.manual_seed(0)
    model = Recognizer()
    optimizer = torch.optim.SGD(model.parameters(), 1e-6)
    frames, transcripts = torch.randn(160, 6, 80), torch.randint(1, 29, (6, 110))
    start = time.perf_counter()
    for step in range(60):
        log_probs = model(frames)
        loss = nn.functional.ctc_loss(log_probs, transcripts, [160] * 6, [110] * 6)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % score_every == 0:
            cer = char_error_rate(log_probs, transcripts)
    print(f"loop: {time.perf_counter() - start:.2f} s")
    print(f"cer {cer:.3f}")


if __name__ == "__main__":
    main()
