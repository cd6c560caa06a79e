"""A larger network, from DINOv2, which learns the same patches first and then teaches the small one."""

import torch
from torch.nn import functional
from transformers import Dinov2Model

from paracount.assays.malaria.second_look import DARKEST_LEVEL, GLASS_LEVEL

PRETRAINED = "facebook/dinov2-small"
_TOKENS, _TOKEN_PX, _MIDDLE = 9, 14, slice(3, 6)


class Teacher(torch.nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.body = Dinov2Model.from_pretrained(PRETRAINED, dtype=torch.float32)
        self.head = torch.nn.Linear(2 * self.body.config.hidden_size, outputs)
        torch.nn.init.zeros_(self.head.weight)

    def forward(self, planes):
        """It was trained on photographs, so the planes become one again."""
        shares = (planes[..., :3].permute(0, 3, 1, 2).float() - GLASS_LEVEL) / (DARKEST_LEVEL - GLASS_LEVEL)
        light = functional.interpolate((shares / (shares - 1)).exp(), _TOKENS * _TOKEN_PX, mode="bilinear")
        tokens = self.body((0.9 * light - 0.45) / 0.225).last_hidden_state
        middle = tokens[:, 1:].unflatten(1, (_TOKENS, _TOKENS))[:, _MIDDLE, _MIDDLE].mean((1, 2))
        return self.head(torch.cat([tokens[:, 0], middle], 1))[..., None, None]
