"""Those rows of `operator_cases.py` that have a direct spelling in JAX."""

import jax
import jax.numpy as jnp
from jax import lax, nn
from jax.scipy import special

jax.config.update("jax_enable_x64", True)

SAME_NAME = "add exp log sqrt sin tanh sinh logaddexp atan2 greater sum tril searchsorted matmul outer dot"
MARGINS = ((0, 0), (0, 0), (1, 1), (1, 1))


def each_row(x):
    return jnp.arange(len(x))[:, None]


def pool(x, start, combine, size, step, margins="VALID"):
    return lax.reduce_window(x, start, combine, (1, 1, size, size), (1, 1, step, step), margins)


SPELLINGS = {name: getattr(jnp, name) for name in SAME_NAME.split()} | {
    **dict.fromkeys(["mul, broadcast", "mul, complex"], jnp.multiply),
    **dict.fromkeys(["mv", "bmm", "matmul, float64", "matmul, complex", "matmul, few rows"], jnp.matmul),
    **dict.fromkeys(["sum, rows", "sum, short rows"], lambda x: x.sum(1)),
    **dict.fromkeys(["sort", "sort, whole", "sort, int64"], jnp.sort),
    **dict.fromkeys(["cumsum, whole", "cumsum, columns"], lambda x: x.cumsum(0)),
    **dict.fromkeys(["rows", "embedding"], lambda x, i: x[i]),
    **dict.fromkeys(["solve", "solve, large"], jnp.linalg.solve),
    **dict.fromkeys(["inv", "inv, large"], jnp.linalg.inv),
    **dict.fromkeys(["cholesky", "cholesky, large"], jnp.linalg.cholesky),
    **{f"fft, {kind}": jnp.fft.fft for kind in ("power of two", "float64", "prime", "one signal", "short signals")},
    "div": jnp.divide,
    "pow": lambda x: x**1.7,
    "erf": special.erf,
    "lgamma": special.gammaln,
    "clamp": lambda x: x.clip(-1, 1),
    "where": lambda x, y: jnp.where(x > 0, x, y),
    "times a number": lambda x: x * 2.5,
    "add, transposed": lambda x, y: x + y.T,
    "sigmoid": nn.sigmoid,
    "remainder": lambda x: x % 0.3,
    "floor_divide, int64": lambda i: i // 7,
    "mean, columns": lambda x: x.mean(0),
    "amax": lambda x: x.max(1),
    "amax, columns": lambda x: x.max(0),
    "argmax": lambda x: x.argmax(1),
    "argmax, whole": jnp.argmax,
    "prod": lambda x: x.prod(1),
    "var": lambda x: x.var(1, ddof=1),
    "std, whole": lambda x: x.std(ddof=1),
    "norm": lambda x: jnp.linalg.norm(x, axis=1),
    "logsumexp": lambda x: special.logsumexp(x, 1),
    "any": lambda x: x.any(1),
    "cumsum": lambda x: x.cumsum(1),
    "cumprod": lambda x: x.cumprod(1),
    "cummax": lambda x: lax.cummax(x, 1),
    "logcumsumexp": lambda x: lax.cumlogsumexp(x, 1),
    "topk": lambda x: lax.top_k(x, 5)[0],
    "transpose, copied": jnp.transpose,
    "cat": lambda x, y: jnp.concatenate([x, y], 1),
    "stack": lambda x, y: jnp.stack([x, y], -1),
    "flip": lambda x: jnp.flip(x, 1),
    "roll": lambda x: jnp.roll(x, 3, 1),
    "repeat": lambda x: jnp.tile(x, (2, 1)),
    "repeat_interleave": lambda x: x.repeat(2, 1),
    "pad": lambda x: jnp.pad(x, MARGINS, "reflect"),
    "pad, zeros": lambda x: jnp.pad(x, MARGINS),
    "channels last": lambda x: x.transpose(0, 2, 3, 1),
    "index_select, columns": lambda x, i: x[:, i],
    "gather": lambda x, i: jnp.take_along_axis(x, i, 1),
    "scatter_add": lambda x, i: x.at[each_row(x), i].add(x),
    "index_add": lambda x, i: x.at[i].add(x),
    "masked_fill": lambda x, mask, value: jnp.where(mask, value, x),
    "pairs": lambda x, i: x[i, i.T],
    "one_hot": lambda i: nn.one_hot(i, len(i), dtype=jnp.int64),
    "einsum": lambda x, y: jnp.einsum("ij,ij->i", x, y),
    "linear": lambda x, w, b: x @ w.T + b,
    "relu": nn.relu,
    "gelu": lambda x: nn.gelu(x, approximate=False),
    "softmax": nn.softmax,
    "log_softmax, columns": lambda x: nn.log_softmax(x, 0),
    "layer_norm": lambda x, w, b: nn.standardize(x) * w + b,
    "conv1d": lambda x, w: lax.conv(x, w, (1,), "VALID"),
    "conv2d": lambda x, w: lax.conv(x, w, (1, 1), "SAME"),
    "conv2d, stem": lambda x, w: lax.conv(x, w, (2, 2), "VALID"),
    "max_pool2d": lambda x: pool(x, -jnp.inf, lax.max, 2, 2),
    "max_pool2d, overlapping": lambda x: pool(x, -jnp.inf, lax.max, 3, 2, MARGINS),
    "avg_pool2d": lambda x: pool(x, 0.0, lax.add, 2, 2) / 4,
    "slogdet": lambda a: jnp.linalg.slogdet(a)[1],
    "eigvalsh": lambda a: jnp.log(jnp.linalg.eigvalsh(a)).sum(),
    "svdvals": lambda a: jnp.linalg.svdvals(a).sum(),
    "fft2": jnp.fft.fft2,
    "rfft2, irfft2": lambda x: jnp.fft.irfft2(jnp.fft.rfft2(x)),
}


def jitted(name, tensors):
    """The row as a call that waits for its result, and its arguments; nothing if it has no spelling."""
    if name not in SPELLINGS:
        return None
    function = jax.jit(SPELLINGS[name])
    return lambda *args: function(*args).block_until_ready(), [jnp.asarray(x.numpy()) for x in tensors]
