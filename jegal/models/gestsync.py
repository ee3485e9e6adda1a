"""The GestSync RGB network: one second of video, or of speech, as one vector."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

FRAME_SHAPE = (270, 480, 3)
WINDOW_FRAMES = 25
STACKED_FRAMES = 5  # seen at once by the first convolution, the only one that spans time
TOKENS = WINDOW_FRAMES - STACKED_FRAMES + 1
WIDTH = 512
HEADS = 8
FEATURE_WIDTH = 1024


class GestSync(nn.Module):
    """Both branches, as trained. `VisualFeatures` is the fast, frozen form of the video branch."""

    positions: Tensor

    def __init__(self) -> None:
        super().__init__()
        pool = nn.MaxPool3d((1, 3, 3), (1, 2, 2))
        self.video_convolutions = nn.Sequential(
            _block(nn.Conv3d(3, 64, (STACKED_FRAMES, 7, 7), (1, 3, 3)), pool),
            _block(nn.Conv3d(64, 128, (1, 5, 5), (1, 2, 2))),
            _block(nn.Conv3d(128, 256, (1, 3, 3), (1, 2, 2), (0, 1, 1))),
            _block(nn.Conv3d(256, 256, (1, 3, 3), (1, 1, 2), (0, 1, 1))),
            _block(nn.Conv3d(256, 256, (1, 3, 3), 1, (0, 1, 1)), pool),
            _block(nn.Conv3d(256, WIDTH, (1, 4, 4))),
        )
        self.register_buffer("positions", _sinusoids(), persistent=False)
        self.video_layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(WIDTH, HEADS, batch_first=True) for _ in range(6))
        )
        self.video_hidden = nn.Linear(WIDTH, WIDTH)
        self.video_output = nn.Linear(WIDTH, FEATURE_WIDTH)

        self.audio_convolutions = nn.Sequential(
            _block(nn.Conv2d(1, 64, 3, 2, 1), nn.MaxPool2d(3, 2)),
            _block(nn.Conv2d(64, 192, 3, (1, 2), 1), nn.MaxPool2d(3, 2)),
            _block(nn.Conv2d(192, 384, 3, 1, 1)),
            _block(nn.Conv2d(384, 256, 3, 1, 1)),
            _block(nn.Conv2d(256, 256, 3, 1, 1), nn.MaxPool2d((2, 3), 2)),
            _block(nn.Conv2d(256, WIDTH, (4, 2))),
            _block(nn.Conv2d(WIDTH, WIDTH, 1)),
        )
        self.audio_output = nn.Conv2d(WIDTH, FEATURE_WIDTH, 1)
        # Training multiplies the cosine of a video and an audio vector by this.
        self.similarity_scale = nn.Parameter(torch.tensor(10.0))

    def forward(self, windows: Tensor, mel: Tensor) -> tuple[Tensor, Tensor]:
        return self.embed_video(windows), self.embed_audio(mel)

    def embed_video(self, windows: Tensor) -> Tensor:
        """Masked uint8 RGB `windows` [N, 25, 270, 480, 3] → [N, 1024]."""
        pixels = windows.permute(0, 4, 1, 2, 3).contiguous().to(self.positions.dtype) / 255
        tokens = self.video_convolutions(pixels).flatten(2).transpose(1, 2)
        tokens = self.video_layers(tokens + self.positions)
        return self.video_output(self.video_hidden(tokens).relu()).mean(1)

    def embed_audio(self, mel: Tensor) -> Tensor:
        """One second of log-mel, `mel` [N, 100 columns, 80 bands] → [N, 1024]."""
        return self.audio_output(self.audio_convolutions(mel.transpose(1, 2)[:, None])).flatten(1)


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


def _sinusoids() -> Tensor:
    """The position of each token in its window, [21, 512]."""
    angles = torch.arange(TOKENS)[:, None] * 10_000.0 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
