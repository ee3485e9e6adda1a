"""A full-size training step against its plain form, on generated clips of 2 to 10 s.

python benchmarks/training_step.py [--clips 32] [--precision float32] [--device cuda] [--compile]

The plain form is the same network and loss from stock modules: random batches padded to their
longest clip, a loop over words, a dropped modality computed and then zeroed, and default AdamW.
Both read RGB features, use the paper's pooling and run at one precision. Packing is not timed.
The language model has the layers of XLM-RoBERTa base and random weights, so nothing is downloaded.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from coupling_loss import padded_einsum
from generated import WORDS, full_size, write_language_model
from timing import median_seconds
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from jegal.corpus.clips import Clip
from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import Sample
from jegal.corpus.track import Track
from jegal.media.mel import log_mel
from jegal.models.encoders.text import LanguageModel, language_model
from jegal.models.precision import autocast, training_dtype
from jegal.models.transformer import sinusoids, two_layers
from jegal.settings import resolve_settings
from jegal.training.batches import collate
from jegal.training.loop import Loop


def generated_tracks(count: int) -> list[Track]:
    """Of 30 s each, at three words a second."""
    spans = np.arange(0, 744, 8)[:, None] + [0, 8]
    same = {"row": 0, "speaker": None, "first": 0, "frames": 750, "timed": True, "has_audio": True}
    return [
        Track(source=str(n), video=str(n), fingerprint=str(n), spans=spans, labels={}, **same)
        for n in range(count)
    ]


def generated_samples(clips: list[Clip]) -> list[Sample]:
    rng, samples = np.random.default_rng(0), []
    for clip in clips:
        spans = clip.track.spans[clip.words] - clip.first
        samples.append(
            Sample(
                visual=rng.standard_normal((clip.frames, 1024), np.float32),
                spans=spans,
                text=rng.choice(WORDS, len(spans)).tolist() if clip.text else None,
                audio=rng.integers(-999, 999, clip.frames * 640, np.int16) if clip.audio else None,
            )
        )
    return samples


class Plain(nn.Module):
    def __init__(self, language: LanguageModel) -> None:
        super().__init__()

        def encoder(width: int, layers: int) -> nn.Module:
            layer = nn.TransformerEncoderLayer(
                width, 8, 4 * width, batch_first=True, norm_first=True
            )
            # Ours has no dropout on attention weights or hidden units, so neither has this.
            layer.self_attn.dropout, layer.dropout.p = 0.0, 0.0
            return nn.TransformerEncoder(layer, layers, nn.LayerNorm(width), False)

        self.language = language
        self.gesture_input = nn.Sequential(
            nn.Linear(1024, 512), nn.LayerNorm(512), nn.ReLU(), nn.Linear(512, 512)
        )
        self.gesture_encoder, self.text_encoder = encoder(512, 6), encoder(768, 3)
        self.gesture_output = nn.Sequential(nn.Linear(512, 512), two_layers(512, 512))
        self.text_output, self.audio_output = nn.Linear(768, 256), nn.Linear(256, 256)
        self.fusion = nn.Sequential(two_layers(512, 512), two_layers(512, 512))
        self.cnn = nn.Sequential()
        shapes = [(5, 1), (3, 2), (3, 2), (3, (1, 3)), (3, (1, 3))]
        for (a, b), (kernel, stride) in zip(
            pairwise([1, 32, 64, 128, 256, 256]), shapes, strict=True
        ):
            self.cnn.extend(
                [nn.Conv2d(a, b, kernel, stride, kernel // 2), nn.BatchNorm2d(b), nn.ReLU()]
            )
        self.cnn.append(nn.Conv2d(256, 256, 1, (1, 3)))

    def pad(self, clips: list[Clip], device: torch.device) -> dict:
        samples = generated_samples([clip._replace(text=True, audio=True) for clip in clips])
        tokenized = self.language.tokenize([sample.text for sample in samples])
        rows = {
            "visual": [torch.from_numpy(sample.visual) for sample in samples],
            "frames": [torch.ones(clip.frames, dtype=torch.bool) for clip in clips],
            "mel": [log_mel(torch.from_numpy(sample.audio).float()) for sample in samples],
            "tokens": [torch.tensor(tokens) for tokens, _ in tokenized],
            "written": [torch.ones(len(tokens), dtype=torch.bool) for tokens, _ in tokenized],
        }
        padded = {
            name: pad_sequence(each, batch_first=True).to(device) for name, each in rows.items()
        }
        spans = [sample.spans.tolist() for sample in samples]
        return padded | {
            "clips": clips,
            "spans": spans,
            "owners": [words for _, words in tokenized],
        }

    def forward(self, batch: dict) -> Tensor:
        visual, device = self.gesture_input(batch["visual"]), batch["visual"].device
        visual = visual + sinusoids(torch.arange(visual.shape[1], device=device), 512)
        frames = self.gesture_output(
            self.gesture_encoder(visual, src_key_padding_mask=~batch["frames"])
        )
        frames = F.normalize(frames.float(), dim=2)
        hidden = self.language(batch["tokens"], batch["written"])
        tokens = self.text_output(self.text_encoder(hidden, src_key_padding_mask=~batch["written"]))
        sound = self.audio_output(self.cnn(batch["mel"][:, None])[..., 0].transpose(1, 2))
        joined = []
        for clip, spans, owners, heard, read in zip(
            batch["clips"], batch["spans"], batch["owners"], sound, tokens, strict=True
        ):
            halves = []
            for word, (start, stop) in enumerate(spans):
                first = owners.index(word)
                text = read[first : first + owners.count(word)].mean(0) * clip.text
                halves.append(torch.cat([heard[start:stop].mean(0) * clip.audio, text]))
            joined.append(torch.stack(halves))
        words = F.normalize(self.fusion(pad_sequence(joined, batch_first=True)).float(), dim=2)
        pooled = []
        for clip, spans, seen, queries in zip(
            batch["clips"], batch["spans"], frames, words, strict=True
        ):
            windows = [seen[max(0, a - 10) : min(clip.frames, b + 10)] for a, b in spans]
            pooled.append(
                torch.stack(
                    [(w @ q / 0.07).softmax(0) @ w for w, q in zip(windows, queries, strict=False)]
                )
            )
        counts = torch.tensor([len(spans) for spans in batch["spans"]], device=device)
        present = torch.arange(words.shape[1], device=device) < counts[:, None]
        gestures = F.normalize((frames * batch["frames"][..., None]).sum(1), dim=1)
        contents = F.normalize((words * present[..., None]).sum(1), dim=1)
        phrase = F.cross_entropy(
            gestures @ contents.T / 0.07, torch.arange(len(counts), device=device)
        )
        return (
            phrase + padded_einsum(pad_sequence(pooled, batch_first=True), words, counts, 0.07)
        ) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=32)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--compile", action="store_true", help="also with training.compile")
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), write_language_model(Path(folder)))


def compare(options: argparse.Namespace, language_folder: Path) -> None:
    device = torch.device(options.device)
    dtype = training_dtype(options.precision, device)
    given = [f"training.batch_size={options.clips}", f"training.precision={options.precision}"]

    # Three batches: a short, a middling and a long one for ours, and the same clips shuffled.
    settings = resolve_settings("paper", None, given)
    tracks = generated_tracks(8 * options.clips)
    dataset = ClipDataset(tracks, generated_samples, settings.training, augment=True)
    epoch = [dataset.clips(dataset.plan[batch]) for batch in dataset.batches]
    epoch.sort(key=lambda batch: batch[0].frames)
    batches = [epoch[len(epoch) * place // 6] for place in (1, 3, 5)]
    clips = [clip for batch in batches for clip in batch]
    shuffled = np.array_split(np.random.default_rng(0).permutation(len(clips)), len(batches))

    plain = Plain(language_model(str(language_folder))).to(device)
    optimizer = torch.optim.AdamW(plain.parameters(), 5e-5, (0.9, 0.98), weight_decay=1e-4)
    padded = [plain.pad([clips[index] for index in batch], device) for batch in shuffled]

    def plain_steps() -> None:
        for batch in padded:
            optimizer.zero_grad()
            with autocast(device, dtype):
                loss = plain(batch)
            loss.backward()
            optimizer.step()

    baseline = median_seconds(plain_steps, options.repeats, device)
    print(f"{dtype}, {np.mean([clip.frames for clip in clips]) / 25:.1f} s a clip")
    print(f"plain form          {len(clips) / baseline:8.1f} clips/s")
    forms = [("paper", False), ("keypoints", False), *[("keypoints", True)] * options.compile]
    for preset, compiled in forms:
        changes = [*given, "model.sync_head=false", f"training.compile={compiled}"]  # as above
        network, settings = full_size(language_folder, *changes, preset=preset)
        loop = Loop(network, settings, device)
        packed = [[collate(network, generated_samples(batch)).to(device)] for batch in batches]
        seconds = median_seconds(lambda: [*map(loop.step, packed)], options.repeats, device)  # noqa: B023
        name = preset + ", compiled" * compiled
        print(f"{name:19} {len(clips) / seconds:8.1f} clips/s {baseline / seconds:5.2f}×")


if __name__ == "__main__":
    main()
