"""What people use function transforms for, each written once for every library.

A workload takes a `Library` (see libraries.py), a NumPy generator and a scale, and returns
a function with its NumPy arguments. It is written the plain way a user would write it:
finding the fast way is the library's job.
"""

import math
from itertools import pairwise

import numpy as np

WORKLOADS = {}


def workload(build):
    WORKLOADS[build.__name__] = build
    return build


def normal(rng, *shape, std=1.0, dtype=np.float32):
    return (std * rng.standard_normal(shape)).astype(dtype)


def count(base, scale):
    return max(1, round(base * scale))


def mlp_params(rng, widths, lead=()):
    return [
        (normal(rng, *lead, n_out, n_in, std=n_in**-0.5), normal(rng, *lead, n_out, std=0.1))
        for n_in, n_out in pairwise(widths)
    ]


def mlp(lib, params, x, act):
    for w, b in params[:-1]:
        x = act(lib.linear(x, w, b))
    return lib.linear(x, *params[-1])


def clipped_sum(lib, loss):
    """The DP-SGD gradient: per-example gradients, clipped to norm 1, summed."""

    def step(params, xs, ys):
        grads = lib.leaves(lib.vmap(lib.grad(loss), (None, 0, 0))(params, xs, ys))
        norms = lib.xp.sqrt(sum((g * g).reshape(g.shape[0], math.prod(g.shape[1:])).sum(1) for g in grads))
        factors = lib.xp.clip(1.0 / (norms + 1e-6), None, 1.0)
        return [lib.xp.einsum("b,b...->...", factors, g) for g in grads]

    return step


# Per-example gradients


@workload
def per_sample_mlp(lib, rng, scale):
    def loss(params, x, y):
        return lib.cross_entropy(mlp(lib, params, x, lib.relu)[None], y[None])

    n = count(256, scale)
    args = mlp_params(rng, [64, 128, 128, 10]), normal(rng, n, 64), rng.integers(10, size=n)
    return lib.vmap(lib.grad(loss), (None, 0, 0)), args


@workload
def dpsgd_mlp(lib, rng, scale):
    def loss(params, x, y):
        return lib.cross_entropy(mlp(lib, params, x, lib.relu)[None], y[None])

    n = count(128, scale)
    args = mlp_params(rng, [784, 256, 256, 10]), normal(rng, n, 784), rng.integers(10, size=n)
    return clipped_sum(lib, loss), args


@workload
def dpsgd_cnn(lib, rng, scale):
    def loss(params, x, y):
        convs, head = params
        x = x[None]
        for w, b in convs:
            x = lib.max_pool(lib.xp.tanh(lib.conv(x, w, b)))
        return lib.cross_entropy(mlp(lib, head, x.reshape(1, -1), lib.xp.tanh), y[None])

    n = count(64, scale)
    convs = [(normal(rng, o, i, 3, 3, std=(9 * i) ** -0.5), normal(rng, o, std=0.1)) for i, o in [(1, 16), (16, 32)]]
    params = convs, mlp_params(rng, [32 * 7 * 7, 64, 10])
    return clipped_sum(lib, loss), (params, normal(rng, n, 1, 28, 28), rng.integers(10, size=n))


@workload
def dpsgd_transformer(lib, rng, scale):
    vocab, width, heads, length = 2000, 128, 4, 32

    def loss(params, tokens, y):
        table, blocks, head = params
        x = lib.embedding(tokens, table)
        for qkv, out, feed in blocks:
            h = lib.linear(lib.layer_norm(x), *qkv).reshape(length, 3, heads, -1)
            q, k, v = (h[:, i].swapaxes(0, 1) for i in range(3))
            scores = lib.softmax(q @ k.swapaxes(1, 2) * (width // heads) ** -0.5)
            x = x + lib.linear((scores @ v).swapaxes(0, 1).reshape(length, width), *out)
            x = x + mlp(lib, feed, lib.layer_norm(x), lib.gelu)
        return lib.cross_entropy(lib.linear(x.mean(0), *head)[None], y[None])

    def dense(n_in, n_out):
        return mlp_params(rng, [n_in, n_out])[0]

    n = count(32, scale)
    blocks = [(dense(width, 3 * width), dense(width, width), mlp_params(rng, [width, 4 * width, width])) for _ in "ab"]
    params = normal(rng, vocab, width), blocks, dense(width, 4)
    return clipped_sum(lib, loss), (params, rng.integers(vocab, size=(n, length)), rng.integers(4, size=n))


# Second derivatives of networks


@workload
def pinn_step(lib, rng, scale):
    def residual(params, x):
        laplacian = lib.xp.trace(lib.hessian(lambda x: mlp(lib, params, x, lib.xp.tanh)[0])(x))
        return (laplacian + lib.xp.sin(x).sum()) ** 2

    def loss(params, xs):
        return lib.vmap(residual, (None, 0))(params, xs).mean()

    return lib.grad(loss), (mlp_params(rng, [3, 64, 64, 64, 1]), normal(rng, count(4096, scale), 3))


@workload
def laplacian_32d(lib, rng, scale):
    def laplacian(params, x):
        return lib.xp.trace(lib.hessian(lambda x: mlp(lib, params, x, lib.xp.tanh)[0])(x))

    args = mlp_params(rng, [32, 128, 128, 128, 1]), normal(rng, count(512, scale), 32)
    return lib.vmap(laplacian, (None, 0)), args


@workload
def hvp_batchnorm_cnn(lib, rng, scale):
    def loss(params, xs, ys):
        convs, head = params
        for w, b in convs:
            xs = lib.max_pool(lib.relu(lib.batch_norm(lib.conv(xs, w, b))))
        return lib.cross_entropy(lib.linear(xs.mean((2, 3)), *head), ys)

    def hvp(params, direction, xs, ys):
        return lib.jvp(lambda p: lib.grad(loss)(p, xs, ys), (params,), (direction,))[1]

    def draw():
        sizes = [(3, 16), (16, 32)]
        convs = [(normal(rng, o, i, 3, 3, std=(9 * i) ** -0.5), normal(rng, o, std=0.1)) for i, o in sizes]
        return convs, mlp_params(rng, [32, 10])[0]

    n = count(32, scale)
    return hvp, (draw(), draw(), normal(rng, n, 3, 32, 32), rng.integers(10, size=n))


@workload
def hvp_wide_mlp(lib, rng, scale):
    """Bound by large matrix products: the floor is the BLAS."""

    def loss(params, xs, ys):
        return lib.cross_entropy(mlp(lib, params, xs, lib.xp.tanh), ys)

    def hvp(params, direction, xs, ys):
        return lib.jvp(lambda p: lib.grad(loss)(p, xs, ys), (params,), (direction,))[1]

    n, widths = count(256, scale), [512, 1024, 1024, 10]
    return hvp, (mlp_params(rng, widths), mlp_params(rng, widths), normal(rng, n, 512), rng.integers(10, size=n))


# Many small models


@workload
def maml(lib, rng, scale):
    def mse(params, x, y):
        return ((mlp(lib, params, x, lib.xp.tanh) - y) ** 2).mean()

    def task_loss(params, x, y):
        for _ in range(2):
            params = lib.tree_map(lambda p, g: p - 0.01 * g, params, lib.grad(mse)(params, x[0], y[0]))
        return mse(params, x[1], y[1])

    def loss(params, xs, ys):
        return lib.vmap(task_loss, (None, 0, 0))(params, xs, ys).mean()

    n = count(64, scale)
    return lib.grad(loss), (mlp_params(rng, [1, 40, 40, 1]), normal(rng, n, 2, 10, 1), normal(rng, n, 2, 10, 1))


@workload
def ensemble_grad(lib, rng, scale):
    def loss(params, xs, ys):
        return lib.cross_entropy(mlp(lib, params, xs, lib.relu), ys)

    params = mlp_params(rng, [32, 64, 64, 10], lead=(count(64, scale),))
    return lib.vmap(lib.grad(loss), (0, None, None)), (params, normal(rng, 64, 32), rng.integers(10, size=64))


@workload
def ntk(lib, rng, scale):
    def kernel(params, xs):
        jacobians = lib.vmap(lib.jacrev(lambda p, x: mlp(lib, p, x, lib.xp.tanh)), (None, 0))(params, xs)
        flat = [j.reshape(j.shape[0], j.shape[1], -1) for j in lib.leaves(jacobians)]
        return sum(lib.xp.einsum("naf,mbf->nmab", j, j) for j in flat)

    return kernel, (mlp_params(rng, [32, 128, 128, 4]), normal(rng, count(64, scale**0.5), 32))


# Many small functions


@workload
def rigid_body_jacobian(lib, rng, scale):
    xp = lib.xp

    def rates(s, u):
        (sr, sp, sy), (cr, cp, cy), (p, q, r) = xp.sin(s[6:9]), xp.cos(s[6:9]), s[9:12]
        thrust = u.sum()
        accel = [thrust * (cr * sp * cy + sr * sy), thrust * (cr * sp * sy - sr * cy), thrust * cr * cp - 9.81]
        turn = [p + (q * sr + r * cr) * sp / cp, q * cr - r * sr, (q * sr + r * cr) / cp]
        spin = [u[1] - u[3] - 0.8 * q * r, u[2] - u[0] + 0.8 * p * r, 0.1 * (u[0] - u[1] + u[2] - u[3])]
        return xp.concatenate([s[3:6], xp.stack(accel + turn + spin)])

    def rk4(s, u, dt=0.02):
        k1 = rates(s, u)
        k2 = rates(s + dt / 2 * k1, u)
        k3 = rates(s + dt / 2 * k2, u)
        return s + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rates(s + dt * k3, u))

    n = count(4096, scale)
    args = normal(rng, n, 12, std=0.2, dtype=np.float64), normal(rng, n, 4, dtype=np.float64)
    return lib.vmap(lib.jacfwd(rk4, (0, 1))), args


@workload
def cluster_hessian(lib, rng, scale):
    atoms = 8
    first, second = np.triu_indices(atoms, 1)

    def energy(x):
        inverse6 = ((x[lib.constant(first)] - x[lib.constant(second)]) ** 2).sum(1) ** -3
        return 4 * (inverse6 * inverse6 - inverse6).sum()

    cube = 1.1 * np.indices((2, 2, 2)).reshape(3, atoms).T
    xs = cube + normal(rng, count(1024, scale), atoms, 3, std=0.05, dtype=np.float64)
    return lib.vmap(lib.hessian(energy)), (xs,)


@workload
def gaussian_likelihood_grad(lib, rng, scale):
    def nll(factor, noise, y):
        cov = factor @ factor.T + lib.xp.diag(lib.xp.exp(noise))
        return y @ lib.xp.linalg.solve(cov, y) + lib.xp.linalg.slogdet(cov)[1]

    n = count(8192, scale)
    args = [normal(rng, n, *shape, dtype=np.float64) for shape in [(6, 6), (6,), (6,)]]
    return lib.vmap(lib.grad(nll, (0, 1, 2))), args


@workload
def option_greeks(lib, rng, scale):
    def price(spot, strike, years, rate, vol):
        spread = vol * lib.xp.sqrt(years)
        d1 = (lib.xp.log(spot / strike) + (rate + vol * vol / 2) * years) / spread
        up, down = (0.5 + 0.5 * lib.erf(d * 2**-0.5) for d in (d1, d1 - spread))
        return spot * up - strike * lib.xp.exp(-rate * years) * down

    n = count(500_000, scale)
    ranges = [(80, 120), (80, 120), (0.1, 2), (0, 0.05), (0.1, 0.5)]
    return lib.vmap(lib.grad(price, (0, 2, 3, 4))), [rng.uniform(*r, n).astype(np.float32) for r in ranges]


@workload
def one_small_gradient(lib, rng, scale):
    """The cost of a call: what an optimiser's or a sampler's inner loop pays."""

    def rosenbrock(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    return lib.grad(rosenbrock), (normal(rng, 1 + count(15, scale), dtype=np.float64),)


# Long loops


@workload
def pendulum_rollout(lib, rng, scale):
    def cost(start, dt=0.01):
        def step(state, _):
            angle, speed, total = state
            speed = speed - dt * (9.81 * lib.xp.sin(angle) + 0.1 * speed)
            angle = angle + dt * speed
            return (angle, speed, total + dt * angle * angle), None

        return lib.scan(step, (start[0], start[1], lib.xp.zeros_like(start[0])), length=1000)[0][2]

    return lib.vmap(lib.grad(cost)), (normal(rng, count(1024, scale), 2, std=0.5),)


@workload
def kalman_filter(lib, rng, scale):
    xp = lib.xp

    def negative_log_likelihood(model, ys):
        transition, observation, log_drift, log_noise = model

        def step(state, y):
            mean, cov, total = state
            mean = transition @ mean
            cov = transition @ cov @ transition.T + xp.diag(xp.exp(log_drift))
            error = y - observation @ mean
            spread = observation @ cov @ observation.T + xp.diag(xp.exp(log_noise))
            gain = xp.linalg.solve(spread, observation @ cov).T
            total = total + error @ xp.linalg.solve(spread, error) + xp.linalg.slogdet(spread)[1]
            return (mean + gain @ error, cov - gain @ observation @ cov, total), None

        start = xp.zeros_like(log_drift), xp.diag(xp.ones_like(log_drift)), xp.zeros_like(log_drift[0])
        return lib.scan(step, start, ys)[0][2]

    transition, *others = (normal(rng, *shape, std=0.3, dtype=np.float64) for shape in [(4, 4), (2, 4), (4,), (2,)])
    model = 0.9 * np.linalg.qr(transition)[0], *others
    return lib.grad(negative_log_likelihood), (model, normal(rng, count(10_000, scale), 2, dtype=np.float64))
