"""More workloads of the same kinds, in other spellings, at awkward sizes and in both float widths.

Run them with `--suite variations`.
"""

import numpy as np
from workloads import clipped_sum, count, mlp, mlp_params, normal

WORKLOADS = {}


def workload(build):
    WORKLOADS[build.__name__] = build
    return build


def gradient_of_mean(lib, function, in_dims):
    return lib.grad(lambda *args: lib.vmap(function, in_dims)(*args).mean())


# Per-example gradients


@workload
def clipping_inside_vmap(lib, rng, scale):
    def loss(params, x, y):
        return ((mlp(lib, params, x, lib.gelu) - y) ** 2).mean()

    def clipped(params, x, y):
        grads = lib.leaves(lib.grad(loss)(params, x, y))
        norm = lib.xp.sqrt(sum(lib.xp.linalg.norm(g.reshape(-1)) ** 2 for g in grads))
        return [g * lib.xp.clip(1 / norm, None, 1.0) for g in grads]

    def step(params, xs, ys):
        return [g.mean(0) for g in lib.vmap(clipped, (None, 0, 0))(params, xs, ys)]

    n = count(203, scale)
    return step, (mlp_params(rng, [301, 177, 93, 7]), normal(rng, n, 301), normal(rng, n, 7))


@workload
def logistic_gradients(lib, rng, scale):
    def loss(w, x, y):
        return lib.xp.log1p(lib.xp.exp(-y * (w @ x)))

    n = count(20_000, scale)
    return lib.vmap(lib.grad(loss), (None, 0, 0)), (normal(rng, 37, std=0.1), normal(rng, n, 37), normal(rng, n))


@workload
def fisher_diagonal(lib, rng, scale):
    def loss(params, x, y):
        return lib.cross_entropy(mlp(lib, params, x, lib.relu)[None], y[None])

    def diagonal(params, xs, ys):
        return [lib.xp.square(g).mean(0) for g in lib.leaves(lib.vmap(lib.grad(loss), (None, 0, 0))(params, xs, ys))]

    n = count(500, scale)
    return diagonal, (mlp_params(rng, [100, 200, 50, 10]), normal(rng, n, 100), rng.integers(10, size=n))


@workload
def dpsgd_rnn(lib, rng, scale):
    def loss(params, xs, y):
        recurrent, reader, head = params
        state = lib.xp.tanh(reader @ xs[0])
        for step in range(1, 20):
            state = lib.xp.tanh(recurrent @ state + reader @ xs[step])
        return (head @ state - y) ** 2

    n = count(64, scale)
    params = normal(rng, 96, 96, std=0.1), normal(rng, 96, 30, std=0.1), normal(rng, 96)
    return clipped_sum(lib, loss), (params, normal(rng, n, 20, 30), normal(rng, n))


@workload
def per_sample_cnn(lib, rng, scale):
    def loss(params, x, y):
        convs, head = params
        x = x[None]
        for w, b in convs:
            x = lib.max_pool(lib.xp.tanh(lib.conv(x, w, b)))
        return lib.cross_entropy(lib.linear(x.reshape(1, -1), *head), y[None])

    sizes = [(3, 12), (12, 24), (24, 40)]
    convs = [(normal(rng, o, i, 3, 3, std=(9 * i) ** -0.5), normal(rng, o, std=0.1)) for i, o in sizes]
    n = count(37, scale)
    args = (convs, mlp_params(rng, [640, 10])[0]), normal(rng, n, 3, 32, 32), rng.integers(10, size=n)
    return lib.vmap(lib.grad(loss), (None, 0, 0)), args


# Derivatives of networks


@workload
def burgers_by_nested_grad(lib, rng, scale):
    def residual(params, t, x):
        def u(t, x):
            return mlp(lib, params, lib.xp.stack([t, x]), lib.xp.tanh)[0]

        slope = lib.grad(u, 1)
        return (lib.grad(u, 0)(t, x) + u(t, x) * slope(t, x) - 0.01 * lib.grad(slope, 1)(t, x)) ** 2

    n = count(5000, scale)
    args = mlp_params(rng, [2, 20, 20, 20, 20, 1]), normal(rng, n), normal(rng, n)
    return gradient_of_mean(lib, residual, (None, 0, 0)), args


@workload
def eikonal_float64(lib, rng, scale):
    def residual(params, x):
        slope = lib.grad(lambda x: mlp(lib, params, x, lib.xp.sin)[0])(x)
        return (lib.xp.sqrt((slope**2).sum()) - 1) ** 2

    params = [(w.astype(np.float64), b.astype(np.float64)) for w, b in mlp_params(rng, [3, 50, 50, 1])]
    return gradient_of_mean(lib, residual, (None, 0)), (params, normal(rng, count(3000, scale), 3, dtype=np.float64))


@workload
def mlp_jacobian(lib, rng, scale):
    jacobian = lib.jacrev(lambda params, x: mlp(lib, params, x, lib.xp.tanh), 1)
    return lib.vmap(jacobian, (None, 0)), (mlp_params(rng, [24, 100, 100, 17]), normal(rng, count(300, scale), 24))


@workload
def mlp_hessian(lib, rng, scale):
    hessian = lib.hessian(lambda params, x: mlp(lib, params, x, lib.xp.tanh)[0], 1)
    return lib.vmap(hessian, (None, 0)), (mlp_params(rng, [10, 48, 48, 1]), normal(rng, count(1000, scale), 10))


@workload
def regression_hessian(lib, rng, scale):
    def loss(w, xs, ys):
        return lib.xp.log1p(lib.xp.exp(-ys * (xs @ w))).mean() + (w * w).sum()

    n = count(2000, scale)
    return lib.hessian(loss), (normal(rng, 200, std=0.1), normal(rng, n, 200), normal(rng, n))


# Many small functions


@workload
def reprojection_jacobian(lib, rng, scale):
    xp = lib.xp

    def cross(a, b):
        return xp.stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])

    def project(camera, point):
        angle = xp.sqrt((camera[:3] ** 2).sum())
        axis = camera[:3] / angle
        turned = (
            point * xp.cos(angle) + cross(axis, point) * xp.sin(angle) + axis * (axis @ point) * (1 - xp.cos(angle))
        )
        moved = turned + camera[3:6]
        image = -moved[:2] / moved[2]
        radius2 = (image * image).sum()
        return camera[6] * (1 + radius2 * (camera[7] + camera[8] * radius2)) * image

    n = count(30_001, scale)
    return lib.vmap(lib.jacrev(project, (0, 1))), (normal(rng, n, 9, std=0.1), normal(rng, n, 3, std=0.5) + 5)


@workload
def elastic_stiffness(lib, rng, scale):
    def energy(strain):
        log_volume = lib.xp.linalg.slogdet(strain)[1]
        return 0.5 * (lib.xp.trace(strain.T @ strain) - 3) - log_volume + 2 * log_volume**2

    strains = np.eye(3) + normal(rng, count(10_000, scale), 3, 3, std=0.05, dtype=np.float64)
    return lib.vmap(lib.jacrev(lib.grad(energy))), (strains,)


@workload
def corotated_forces(lib, rng, scale):
    def energy(strain):
        u, _, vh = lib.xp.linalg.svd(strain)
        return ((strain - u @ vh) ** 2).sum()

    return lib.vmap(lib.grad(energy)), (normal(rng, count(10_000, scale), 3, 3, dtype=np.float64),)


def softened_energy(lib, x):
    offsets = x[:, None] - x[None]
    return (1 / lib.xp.sqrt((offsets * offsets).sum(-1) + 0.1)).sum()


@workload
def one_large_n_body(lib, rng, scale):
    return lib.grad(lambda x: softened_energy(lib, x)), (normal(rng, count(1000, scale**0.5), 3),)


@workload
def many_n_bodies(lib, rng, scale):
    return lib.vmap(lib.grad(lambda x: softened_energy(lib, x))), (normal(rng, count(256, scale), 38, 3),)


@workload
def mixture_gradient(lib, rng, scale):
    def log_density(params, x):
        means, log_scales, log_weights = params
        z = (x - means) * lib.xp.exp(-log_scales)
        terms = log_weights - 0.5 * (z * z).sum(-1) - log_scales.sum(-1)
        return terms.max() + lib.xp.log(lib.xp.exp(terms - terms.max()).sum())

    params = normal(rng, 25, 10), normal(rng, 25, 10, std=0.1), normal(rng, 25)
    return gradient_of_mean(lib, log_density, (None, 0)), (params, normal(rng, count(10_000, scale), 10))


@workload
def kernel_cross_derivatives(lib, rng, scale):
    block = lib.jacfwd(lib.grad(lambda x, y: lib.xp.exp(-((x - y) ** 2).sum() / 2)), 1)
    n = count(200, scale**0.5)
    return lib.vmap(lib.vmap(block, (None, 0)), (0, None)), (normal(rng, n, 3), normal(rng, n, 3))


@workload
def softmax_jacobian(lib, rng, scale):
    return lib.vmap(lib.jacrev(lib.softmax)), (normal(rng, count(2000, scale), 21),)
