"""Three kernels in Helion, which writes Triton's language from them."""

import helion
import helion.language as hl
import torch


@helion.kernel(autotune_effort="none")
def softmax(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    for rows in hl.tile(x.size(0)):
        out[rows, :] = torch.nn.functional.softmax(x[rows, :], dim=1)
    return out


@helion.kernel(autotune_effort="none")
def matmul(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty([x.size(0), y.size(1)], dtype=x.dtype, device=x.device)
    for m, n in hl.tile(out.shape):
        total = hl.zeros([m, n], dtype=torch.float32)
        for k in hl.tile(x.size(1)):
            total = torch.addmm(total, x[m, k], y[k, n])
        out[m, n] = total
    return out


@helion.kernel(autotune_effort="none")
def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    width = hl.specialize(q.size(2))
    out, keys = torch.empty_like(q), k.transpose(1, 2)
    for b, m in hl.tile([q.size(0), q.size(1)]):
        top = hl.full([b, m], float("-inf"), dtype=torch.float32)
        total = torch.zeros_like(top)
        result = hl.zeros([b, m, width], dtype=torch.float32)
        for n in hl.tile(k.size(1)):
            scores = torch.bmm(q[b, m, :], keys[b, :, n])
            new_top = torch.maximum(top, torch.amax(scores, -1))
            weights, shrink = torch.exp(scores - new_top[:, :, None]), torch.exp(top - new_top)
            total = total * shrink + weights.sum(-1)
            result = torch.baddbmm(result * shrink[:, :, None], weights.to(v.dtype), v[b, n, :])
            top = new_top
        out[b, m, :] = (result / total[:, :, None]).to(out.dtype)
    return out
