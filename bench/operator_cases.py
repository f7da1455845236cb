"""The operators that `operators.py` times, and their arguments for a size `n`, which is the side of a matrix."""

import math

import torch


def normal(*shape):
    return torch.randn(shape)


def matrix(n):
    return (normal(n, n),)


def matrices(n):
    return normal(n, n), normal(n, n)


def positive(n):
    return (torch.rand(n, n) + 0.5,)


def distinct(n):
    return (torch.randperm(n * n).reshape(n, n) / n**2,)


def with_rows(n):
    return normal(n, n), torch.randint(n, (n,))


def with_elements(n):
    return normal(n, n), torch.randint(n, (n, n))


def affine(n):
    return normal(n, n), normal(n), normal(n)


def images(n):
    return (normal(n // 32, 16, 32, 32),)


def filtered(n):
    return *images(n), normal(16, 16, 3, 3)


def system(n):
    """A well-conditioned positive definite matrix and right-hand sides, a quarter of the size."""
    a = normal(n // 4, n // 4)
    return a @ a.T / n + torch.eye(n // 4), normal(n // 4, 8)


def tall(n):
    return (normal(n // 2, n // 4),)


def cast(draw, dtype):
    return lambda n: tuple(x.to(dtype) for x in draw(n))


def reshaped(shape_for):
    """Gives the elements another shape, where all arguments are one square matrix or several."""

    def change(args):
        n = args[0].shape[0]
        if any(x.shape != (n, n) or x.dtype == torch.int64 for x in args):
            return None
        shape = shape_for(n * n)
        return tuple(x.flatten()[: math.prod(shape)].reshape(shape) for x in args)

    return change


def converted(applies, convert):
    def change(args):
        return tuple(convert(x) if applies(x) else x for x in args) if any(map(applies, args)) else None

    return change


def permuted(x):
    """Column-major for a matrix, and channels last for images."""
    axis = 0 if x.dim() == 2 else 1
    return x.movedim(axis, -1).contiguous().movedim(-1, axis)


def is_single(x):
    return x.dtype == torch.float32


# Each changes a row's arguments, or gives None.
VARIATIONS = {
    "tall": reshaped(lambda count: (count // 10, 10)),
    "wide": reshaped(lambda count: (10, count // 10)),
    "4-d": reshaped(lambda count: (count // (24 * 7 * 7), 24, 7, 7)),
    "permuted": converted(lambda x: x.dim() > 1, permuted),
    "strided": converted(lambda x: x.dim() > 0, lambda x: x.repeat_interleave(2, -1)[..., ::2]),
    "float64": converted(is_single, torch.Tensor.double),
    "int64": converted(is_single, lambda x: (10 * x).long()),
}


def cases(t, F):
    """family -> name -> (function, its arguments), in the operators of `t` and the layers of `F`."""
    return {
        "elementwise": {
            "add": (t.add, matrices),
            "mul, broadcast": (t.mul, lambda n: (normal(n, n), normal(n))),
            "div": (t.div, lambda n: matrix(n) + positive(n)),
            "pow": (lambda x: x**1.7, positive),
            "exp": (t.exp, matrix),
            "log": (t.log, positive),
            "sqrt": (t.sqrt, positive),
            "sin": (t.sin, matrix),
            "tanh": (t.tanh, matrix),
            "sinh": (t.sinh, matrix),
            "erf": (t.erf, matrix),
            "log2": (t.log2, positive),
            "erfinv": (t.erfinv, lambda n: (torch.rand(n, n),)),
            "lgamma": (t.lgamma, positive),
            "clamp": (lambda x: x.clamp(-1, 1), matrix),
            "where": (lambda x, y: t.where(x > 0, x, y), matrices),
            "logaddexp": (t.logaddexp, matrices),
            "times a number": (lambda x: x * 2.5, matrix),
            "add, transposed": (lambda x, y: x + y.T, matrices),
            "add, in place": (lambda x, y: x.clone().add_(y, alpha=0.5), matrices),
            "sigmoid": (t.sigmoid, matrix),
            "atan2": (t.atan2, matrices),
            "remainder": (lambda x: x % 0.3, positive),
            "lerp": (lambda x, y: t.lerp(x, y, 0.3), matrices),
            "greater": (t.gt, matrices),
            "floor_divide, int64": (lambda i: i // 7, lambda n: with_elements(n)[1:]),
            "mul, complex": (t.mul, lambda n: (torch.complex(*matrices(n)), torch.complex(*matrices(n)))),
        },
        "reductions": {
            "sum": (t.sum, positive),
            "sum, rows": (lambda x: x.sum(1), matrix),
            "mean, columns": (lambda x: x.mean(0), matrix),
            "amax": (lambda x: x.amax(1), matrix),
            "max, with positions": (lambda x: x.max(1), matrix),
            "argmax": (lambda x: x.argmax(1), matrix),
            "prod": (lambda x: x.prod(1), lambda n: (1 + normal(n, n) / n,)),
            "var": (lambda x: x.var(1), matrix),
            "norm": (lambda x: x.norm(dim=1), matrix),
            "logsumexp": (lambda x: x.logsumexp(1), matrix),
            "cumsum": (lambda x: x.cumsum(1), matrix),
            "cumprod": (lambda x: x.cumprod(1), lambda n: (1 + normal(n, n) / n,)),
            "sort": (lambda x: x.sort(stable=True)[0], matrix),
            "topk": (lambda x: x.topk(5)[0], matrix),
            "amax, columns": (lambda x: x.amax(0), matrix),
            "sum, short rows": (lambda x: x.sum(1), lambda n: (normal(n * n // 3, 3),)),
            "argmax, whole": (t.argmax, matrix),
            "any": (lambda x: x.any(1), lambda n: (normal(n, n) > 3,)),
            "std, whole": (t.std, matrix),
            "cumsum, whole": (lambda x: x.cumsum(0), lambda n: (torch.rand(n * n),)),
            "cumsum, columns": (lambda x: x.cumsum(0), matrix),
            "cummax": (lambda x: x.cummax(1)[0], matrix),
            "logcumsumexp": (lambda x: x.logcumsumexp(1), matrix),
            "sort, whole": (lambda x: x.sort(stable=True)[0], lambda n: (normal(n * n // 4),)),
            "sort, int64": (lambda i: i.sort()[0], lambda n: (torch.randint(n, (n * n // 4,)),)),
            "topk, a tenth": (lambda x: x.topk(len(x) // 10)[0], distinct),
            "median": (lambda x: x.median(1)[0], matrix),
            "quantile": (lambda x: x.quantile(0.3, 1), matrix),
            "searchsorted": (t.searchsorted, lambda n: (normal(n).sort()[0], normal(n, n // 4))),
        },
        "movement": {
            "transpose, copied": (lambda x: x.T.contiguous(), matrix),
            "cat": (lambda x, y: t.cat([x, y], 1), matrices),
            "stack": (lambda x, y: t.stack([x, y], -1), matrices),
            "flip": (lambda x: x.flip(1), matrix),
            "roll": (lambda x: x.roll(3, 1), matrix),
            "repeat": (lambda x: x.repeat(2, 1), matrix),
            "tril": (t.tril, matrix),
            "pad": (lambda x: F.pad(x, (1, 1, 1, 1), "reflect"), images),
            "pad, zeros": (lambda x: F.pad(x, (1, 1, 1, 1)), images),
            "channels last": (lambda x: x.permute(0, 2, 3, 1).contiguous(), images),
            "repeat_interleave": (lambda x: x.repeat_interleave(2, 1), matrix),
            "cat, many": (lambda x: t.cat(x.unbind()[::4]), matrix),
            "views": (lambda x: x[1:, 2].unsqueeze(0).T, matrix),
        },
        "indexing": {
            "rows": (lambda x, i: x[i], with_rows),
            "index_select, columns": (lambda x, i: x.index_select(1, i), with_rows),
            "gather": (lambda x, i: x.gather(1, i), with_elements),
            "scatter_add": (lambda x, i: x.scatter_add(1, i, x), with_elements),
            "index_add": (lambda x, i: x.index_add(0, i, x), with_rows),
            "masked_fill": (t.masked_fill, lambda n: (normal(n, n), normal(n, n) > 0, normal())),
            "embedding": (lambda table, i: F.embedding(i, table), with_rows),
            "pairs": (lambda x, i: x[i, i.T], with_elements),
            "index_put": (lambda x, i: x.index_put((i,), x, accumulate=True), with_rows),
            "scatter_reduce": (lambda x, i: x.scatter_reduce(1, i, x, "amax"), with_elements),
            "one_hot": (lambda i: F.one_hot(i, len(i)), lambda n: with_rows(n)[1:]),
            "embedding_bag": (lambda table, i: F.embedding_bag(i[:, :16], table), with_elements),
        },
        "writes": {
            "add_": (lambda x, y: x.add_(y, alpha=0.5), matrices),
            "clamp_": (lambda x: x.clamp_(-1, 1), matrix),
            "addcdiv_": (lambda x, y, z: x.addcdiv_(y, z, value=-0.1), lambda n: matrices(n) + positive(n)),
            "zero_": (lambda x: x.zero_(), matrix),
            "copy_": (lambda x, y: x.copy_(y), matrices),
            "add, with out": (lambda x, y, z: t.add(y, z, out=x), lambda n: matrices(n) + matrix(n)),
            "add_, to a block": (lambda x, y: x[:, 2:].add_(y[:, 2:]), matrices),
            "index_add_": (lambda x, y, i: x.index_add_(0, i[:8], y[:8]), lambda n: matrix(n) + with_rows(n)),
            "set a column": (lambda x, y: x.__setitem__((..., 1), y) or x, lambda n: (normal(n, n), normal(n))),
            "set some rows": (lambda x, i: x.__setitem__(i[:8], 1) or x, with_rows),
        },
        "products": {
            "matmul": (t.matmul, matrices),
            "mv": (t.mv, lambda n: (normal(n, n), normal(n))),
            "bmm": (t.bmm, lambda n: (normal(n // 8, 32, 32), normal(n // 8, 32, 32))),
            "einsum": (lambda x, y: t.einsum("ij,ij->i", x, y), matrices),
            "outer": (t.outer, lambda n: (normal(n), normal(n))),
            "cdist": (t.cdist, lambda n: (normal(n, 16), normal(n, 16))),
            "matmul, float64": (t.matmul, cast(matrices, torch.float64)),
            "matmul, complex": (t.matmul, cast(lambda n: matrices(n // 2), torch.complex64)),
            "matmul, few rows": (t.matmul, lambda n: (normal(4, n), normal(n, n))),
            "addmm": (t.addmm, lambda n: matrices(n // 2) + matrix(n // 2)),
            "dot": (t.dot, lambda n: (torch.rand(n * n), torch.rand(n * n))),
        },
        "nn": {
            "linear": (F.linear, lambda n: (*matrices(n), normal(n))),
            "relu": (F.relu, matrix),
            "gelu": (F.gelu, matrix),
            "softmax": (lambda x: x.softmax(-1), matrix),
            "cross_entropy": (F.cross_entropy, with_rows),
            "mse_loss": (F.mse_loss, matrices),
            "layer_norm": (lambda x, w, b: F.layer_norm(x, w.shape, w, b), affine),
            "batch_norm": (lambda x: F.batch_norm(x, None, None, training=True), images),
            "group_norm": (lambda x: F.group_norm(x, 4), images),
            "conv2d": (lambda x, w: F.conv2d(x, w, padding=1), filtered),
            "conv_transpose2d": (lambda x, w: F.conv_transpose2d(x, w, stride=2), filtered),
            "max_pool2d": (lambda x: F.max_pool2d(x, 2), images),
            "avg_pool2d": (lambda x: F.avg_pool2d(x, 2), images),
            "interpolate": (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), images),
            "attention": (F.scaled_dot_product_attention, lambda n: tuple(normal(3, 2, 4, n // 4, 32))),
            "log_softmax, columns": (lambda x: x.log_softmax(0), matrix),
            "nll_loss": (F.nll_loss, with_rows),
            "binary_cross_entropy": (F.binary_cross_entropy_with_logits, lambda n: (normal(n, n), torch.rand(n, n))),
            "normalize": (F.normalize, matrix),
            "conv1d": (F.conv1d, lambda n: (normal(n // 32, 12, 300), normal(20, 12, 5))),
            "conv2d, depthwise": (lambda x, w: F.conv2d(x, w, groups=16), lambda n: (*images(n), normal(16, 1, 3, 3))),
            "conv2d, stem": (
                lambda x, w: F.conv2d(x, w, stride=2),
                lambda n: (normal(2, 3, n // 4, n // 4), normal(32, 3, 7, 7)),
            ),
            "conv3d": (F.conv3d, lambda n: (normal(n // 32, 4, 10, 10, 10), normal(8, 4, 3, 3, 3))),
            "max_pool2d, overlapping": (lambda x: F.max_pool2d(x, 3, 2, 1), images),
            "adaptive_avg_pool2d": (lambda x: F.adaptive_avg_pool2d(x, 7), images),
            "interpolate, nearest": (lambda x: F.interpolate(x, scale_factor=2), images),
            "grid_sample": (
                lambda x, at: F.grid_sample(x, at, align_corners=False),
                lambda n: (*images(n), torch.rand(n // 32, 20, 20, 2) * 2 - 1),
            ),
            "unfold": (lambda x: x.unfold(2, 3, 1).contiguous(), images),
        },
        "linalg": {
            "solve": (t.linalg.solve, system),
            "solve_triangular": (lambda a, b: t.linalg.solve_triangular(a, b, upper=True), system),
            "inv": (t.linalg.inv, lambda n: system(n)[:1]),
            "slogdet": (lambda a: t.linalg.slogdet(a)[1], lambda n: system(n)[:1]),
            "cholesky": (t.linalg.cholesky, lambda n: system(n)[:1]),
            "qr": (lambda a: t.linalg.qr(a)[1].square(), tall),
            # One value's gradient is ill-conditioned beside a close neighbour, so these sum over the spectrum.
            "eigvalsh": (lambda a: t.linalg.eigvalsh(a).log().sum(), lambda n: system(n)[:1]),
            "svdvals": (lambda a: t.linalg.svdvals(a).sum(), tall),
            "eigh": (lambda a: t.linalg.eigh(a)[0].log().sum(), lambda n: system(2 * n)[:1]),
            "svd": (lambda a: t.linalg.svd(a, full_matrices=False)[1].sum(), lambda n: tall(2 * n)),
            "eigvals": (lambda a: t.linalg.eigvals(a).abs().sum(), lambda n: matrix(n // 4)),
            "matrix_exp": (t.matrix_exp, lambda n: system(n)[:1]),
            "lstsq": (lambda a, b: t.linalg.lstsq(a, b)[0], lambda n: (*tall(n), normal(n // 2, 3))),
            "pinv": (t.linalg.pinv, tall),
            "solve, large": (t.linalg.solve, lambda n: system(4 * n)),
            "inv, large": (t.linalg.inv, lambda n: system(4 * n)[:1]),
            "cholesky, large": (t.linalg.cholesky, lambda n: system(4 * n)[:1]),
            "solve, batched": (t.linalg.solve, lambda n: (normal(n, 6, 6) + 6 * torch.eye(6), normal(n, 6, 1))),
            "eigvalsh, batched": (lambda a: t.linalg.eigvalsh(a).square().sum(1), lambda n: (normal(n, 3, 3),)),
        },
        "fft": {
            "fft": (lambda x: t.view_as_real(t.fft.fft(x)), matrix),
            "rfft": (lambda x: t.view_as_real(t.fft.rfft(x)), matrix),
            "rfft2, irfft2": (lambda x: t.fft.irfft2(t.fft.rfft2(x)), matrix),
            "fft, power of two": (t.fft.fft, cast(lambda n: (normal(n, 1 << n.bit_length()),), torch.complex64)),
            "fft, float64": (t.fft.fft, cast(matrix, torch.complex128)),
            "fft, prime": (t.fft.fft, cast(lambda n: (normal(n, 251),), torch.complex64)),
            "fft, one signal": (t.fft.fft, cast(lambda n: (normal(1 << (n * n).bit_length()),), torch.complex64)),
            "fft, short signals": (t.fft.fft, cast(lambda n: (normal(n * n // 16, 16),), torch.complex64)),
            "fft2": (t.fft.fft2, cast(matrix, torch.complex64)),
        },
        "half": {
            "add, float16": (t.add, cast(matrices, torch.float16)),
            "to bfloat16": (lambda x: x.to(t.bfloat16), matrix),
            "gelu, bfloat16": (F.gelu, cast(matrix, torch.bfloat16)),
            "sum, bfloat16": (lambda x: x.sum(1), cast(matrix, torch.bfloat16)),
            "softmax, float16": (lambda x: x.softmax(-1), cast(matrix, torch.float16)),
            "matmul, bfloat16": (t.matmul, cast(lambda n: matrices(n // 2), torch.bfloat16)),
        },
        "creation": {
            "zeros": (lambda x: t.zeros(x.shape), matrix),
            "full_like": (lambda x: t.full_like(x, 2.5), matrix),
            "arange": (lambda x: t.arange(x.numel()), matrix),
            "linspace": (lambda x: t.linspace(0, 1, x.numel()), matrix),
            "eye": (lambda x: t.eye(len(x)), matrix),
            "clone": (t.clone, matrix),
            "to int32": (lambda x: x.to(t.int32), matrix),
            "to float64": (lambda x: x.to(t.float64), matrix),
        },
        "random": {
            "rand": (t.rand_like, matrix),
            "randn": (t.randn_like, matrix),
            "randint": (lambda x: t.randint(100, x.shape), matrix),
            "randperm": (lambda x: t.randperm(x.numel() // 4), matrix),
            "bernoulli": (t.bernoulli, lambda n: (torch.rand(n, n),)),
            "multinomial": (lambda x: t.multinomial(x, 1), positive),
            "dropout": (F.dropout, matrix),
        },
        "host": {
            "as_tensor": (t.as_tensor, lambda n: (normal(n, n).numpy(),)),
            "tensor, from NumPy": (t.tensor, lambda n: (normal(n, n).numpy(),)),
            "tensor, from lists": (t.tensor, lambda n: (normal(n, 10).tolist(),)),
            "numpy": (lambda x: x.numpy(), matrix),
            "tolist": (lambda x: x[:10].tolist(), matrix),
            "item": (lambda x: x[1, 2].item(), matrix),
            "set an element": (lambda x: x.__setitem__((1, 2), 0.5) or x, matrix),
            "set a row": (lambda x, y: x.__setitem__(1, y) or x, lambda n: (normal(n, n), normal(n))),
            "set by a mask": (lambda x, mask: x.__setitem__(mask, 0) or x, lambda n: (normal(n, n), normal(n, n) > 0)),
            "select by a mask": (lambda x, mask: x[mask], lambda n: (normal(n, n), normal(n, n) > 0)),
            "nonzero": (t.nonzero, lambda n: (normal(n, n) > 0,)),
        },
    }
