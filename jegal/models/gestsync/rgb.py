"""The GestSync RGB network: one second of video, or of speech, as one vector."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from jegal.models.transformer import sinusoids

FRAME_SHAPE = (270, 480, 3)
WINDOW_FRAMES = 25
STACKED_FRAMES = 5  # seen at once by the first convolution, the only one that spans time
TOKENS = WINDOW_FRAMES - STACKED_FRAMES + 1
WIDTH = 512
HEADS = 8
FEATURE_WIDTH = 1024


class AudioBranch(nn.Module):
    def add_audio_layers(self, width: int) -> None:
        eighth, half = width // 8, width // 2
        self.audio_convolutions = nn.Sequential(
            _block(nn.Conv2d(1, eighth, 3, 2, 1), nn.MaxPool2d(3, 2)),
            _block(nn.Conv2d(eighth, 3 * eighth, 3, (1, 2), 1), nn.MaxPool2d(3, 2)),
            _block(nn.Conv2d(3 * eighth, 6 * eighth, 3, 1, 1)),
            _block(nn.Conv2d(6 * eighth, half, 3, 1, 1)),
            _block(nn.Conv2d(half, half, 3, 1, 1), nn.MaxPool2d((2, 3), 2)),
            _block(nn.Conv2d(half, width, (4, 2))),
            _block(nn.Conv2d(width, width, 1)),
        )
        self.audio_output = nn.Conv2d(width, 2 * width, 1)
        # Training multiplies the cosine of a video and an audio vector by this.
        self.similarity_scale = nn.Parameter(torch.tensor(10.0))

    def embed_audio(self, mel: Tensor) -> Tensor:
        """One second of log-mel, `mel` [N, 100 columns, 80 bands] → [N, 1024]."""
        return self.audio_output(self.audio_convolutions(mel.transpose(1, 2)[:, None])).flatten(1)


class GestSync(AudioBranch):
    """Both branches, as trained. `VisualFeatures` is the fast, frozen form of the video branch."""

    positions: Tensor
    steady_mask = False  # whether it was trained on a bar that does not follow the jaw

    def __init__(
        self, width: int = WIDTH, layers: int = 6, window_frames: int = WINDOW_FRAMES
    ) -> None:
        super().__init__()
        pool, half = nn.MaxPool3d((1, 3, 3), (1, 2, 2)), width // 2
        self.video_convolutions = nn.Sequential(
            _block(nn.Conv3d(3, width // 8, (STACKED_FRAMES, 7, 7), (1, 3, 3)), pool),
            _block(nn.Conv3d(width // 8, width // 4, (1, 5, 5), (1, 2, 2))),
            _block(nn.Conv3d(width // 4, half, (1, 3, 3), (1, 2, 2), (0, 1, 1))),
            _block(nn.Conv3d(half, half, (1, 3, 3), (1, 1, 2), (0, 1, 1))),
            _block(nn.Conv3d(half, half, (1, 3, 3), 1, (0, 1, 1)), pool),
            _block(nn.Conv3d(half, width, (1, 4, 4))),
        )
        positions = sinusoids(torch.arange(window_frames - STACKED_FRAMES + 1), width)
        self.register_buffer("positions", positions, persistent=False)
        self.video_layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, HEADS, 4 * width, batch_first=True)
                for _ in range(layers)
            )
        )
        self.video_hidden = nn.Linear(width, width)
        self.video_output = nn.Linear(width, 2 * width)
        self.add_audio_layers(width)

    def embed_video(self, windows: Tensor) -> Tensor:
        """Masked uint8 RGB `windows` [N, 25, 270, 480, 3] → [N, 1024]."""
        return self.window_vectors(self.frame_tokens(windows))

    def frame_tokens(self, frames: Tensor) -> Tensor:
        """[N, T, 270, 480, 3] → one for each five frames in a row, [N, T − 4, 512]."""
        pixels = frames.permute(0, 4, 1, 2, 3).contiguous().to(self.positions.dtype) / 255
        return self.video_convolutions(pixels).flatten(2).transpose(1, 2)

    def window_vectors(self, tokens: Tensor) -> Tensor:
        """[N, 21, 512] → [N, 1024]."""
        tokens = self.video_layers(tokens + self.positions)
        return self.video_output(self.video_hidden(tokens).relu()).mean(1)


def _block(convolution: nn.Conv2d | nn.Conv3d, pool: nn.Module | None = None) -> nn.Sequential:
    norm = nn.BatchNorm3d if isinstance(convolution, nn.Conv3d) else nn.BatchNorm2d
    return nn.Sequential(
        OrderedDict(
            convolution=convolution,
            norm=norm(convolution.out_channels),
            relu=nn.ReLU(inplace=True),
            pool=pool or nn.Identity(),
        )
    )
