"""Speed and error of `VisualFeatures` against running the whole network on every window.

python benchmarks/visual_features.py --threads 1
python benchmarks/visual_features.py --device cuda
"""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from jegal.models.gestsync.frozen import VisualFeatures
from jegal.models.gestsync.rgb import FRAME_SHAPE, WINDOW_FRAMES, GestSync
from jegal.models.precision import autocast, compute_dtype

BASELINE_BATCH = {"cpu": 2, "cuda": 32}


@torch.inference_mode()
def window_by_window(
    network: GestSync, frames: np.ndarray, dtype: torch.dtype, centres: np.ndarray
) -> np.ndarray:
    """The authors' algorithm: the features [N, 1024] of the frames at `centres`, in batches."""
    device = network.positions.device
    clip = torch.from_numpy(frames).to(device)
    offsets = np.arange(WINDOW_FRAMES) - WINDOW_FRAMES // 2
    windows = torch.from_numpy((centres[:, None] + offsets).clip(0, len(frames) - 1)).to(device)
    with autocast(device, dtype):
        batches = windows.split(BASELINE_BATCH[device.type])
        return (
            torch.cat([network.embed_video(clip[rows]) for rows in batches]).float().cpu().numpy()
        )


def masked_noise(count: int, bar_rows: int) -> np.ndarray:
    """Frames below a black bar whose edge moves by up to 6 rows, as it does with a jaw."""
    random = np.random.default_rng(0)
    frames = random.integers(0, 256, (count, *FRAME_SHAPE), dtype=np.uint8)
    for frame in frames:
        frame[: max(0, bar_rows + random.integers(-6, 6))] = 0
    return frames


def load_network(checkpoint: Path | None) -> GestSync:
    if checkpoint:
        from jegal.models.released import convert_gestsync

        return convert_gestsync(checkpoint)
    torch.manual_seed(0)
    network = GestSync().eval()
    for module in network.modules():
        if isinstance(module, nn.Conv3d):  # the default would let the frames fade out of the result
            nn.init.kaiming_normal_(module.weight)
    return network


def timed(
    run: Callable[[], np.ndarray], clock: Callable[[], float], repeats: int = 1
) -> tuple[np.ndarray, float]:
    """The result and the median time. Results reach the host, so a GPU has finished too."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = run()
        seconds.append(clock() - start)
    return result, float(np.median(seconds))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--frames", type=int, help="default: 250 on a CPU, 5000 on a GPU")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--baseline-windows", type=int, help="time only this many; default: all")
    parser.add_argument("--bar-rows", type=int, default=110, help="the mask's height, of 270")
    parser.add_argument("--gestsync", type=Path, help="a checkpoint; default: seeded weights")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall-clock time")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    device, on_gpu = torch.device(options.device), options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        raise SystemExit("not measured: there is no GPU")
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.allow_tf32 = False  # the float32 baseline is the reference for errors
    clock = time.process_time if options.cpu_time else time.perf_counter
    frames = masked_noise(options.frames or (5000 if on_gpu else 250), options.bar_rows)
    windows = min(options.baseline_windows or len(frames), len(frames))
    centres = np.linspace(0, len(frames) - 1, windows).round().astype(int)
    network = load_network(options.gestsync).to(device)
    channels_last = copy.deepcopy(network)
    nn.utils.convert_conv3d_weight_memory_format(channels_last, torch.channels_last_3d)

    def baseline(model: GestSync, dtype: torch.dtype) -> tuple[np.ndarray, float]:
        run = partial(window_by_window, model, frames, dtype)
        run(centres[: BASELINE_BATCH[device.type]])
        features, seconds = timed(partial(run, centres), clock)
        return features, windows / seconds

    hardware = torch.cuda.get_device_name() if on_gpu else torch.backends.cpu.get_cpu_capability()
    print(
        f"{hardware}, torch {torch.__version__}, threads: {options.threads}, "
        f"frames: {len(frames)}, baseline windows: {windows}"
    )
    reference, baseline_rate = baseline(network, torch.float32)

    def report(name: str, features: np.ndarray, rate: float) -> None:
        error = np.linalg.norm(features - reference) / np.linalg.norm(reference)
        print(f"{name:42}{rate:10.2f} frames/s{rate / baseline_rate:7.1f}×   error {error:.1e}")

    for dtype in dict.fromkeys([torch.float32, compute_dtype("auto", device)]):
        kind = str(dtype).removeprefix("torch.")
        # On a CPU every ratio is to the float32 baseline; on a GPU, to that of the same type.
        if on_gpu or dtype == torch.float32:
            features = reference
            if dtype != torch.float32:
                features, baseline_rate = baseline(network, dtype)
            report(f"window by window, {kind}", features, baseline_rate)
            report(f"window by window, {kind}, channels last", *baseline(channels_last, dtype))
        run = partial(VisualFeatures(network, device, dtype), frames)
        run()
        features, seconds = timed(run, clock, repeats=3)
        report(f"VisualFeatures, {kind}", features[centres], len(frames) / seconds)


if __name__ == "__main__":
    main()
