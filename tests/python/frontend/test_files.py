"""The readers and writers of .npy and safetensors, against NumPy's and the safetensors package's."""

import errno
import io
import json
import os
import resource
import signal
import stat

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from numpy.testing import assert_array_equal

import plait

NUMPY_DTYPES = ["?", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]
SAFETENSORS_DTYPES = [getattr(torch, name) for name in plait.dtype.__members__ if name != "complex128"]
SHAPES = [(), (0,), (5,), (3, 0, 2), (2, 3), (2, 3, 4)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def numbers(shape, dtype):
    real, imaginary = np.random.default_rng(0).uniform(0, 100, (2, *shape))
    kind = np.dtype(dtype).kind
    return np.asarray(real > 50 if kind == "b" else real + 1j * imaginary if kind == "c" else real).astype(dtype)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npy_with(header, data=b""):
    return b"\x93NUMPY\x02\x00" + len(header).to_bytes(4, "little") + header.encode("latin1") + data


def npy_of(descr="'<f4'", order="False", shape="(2,)", data=bytes(8)):
    return npy_with(f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n", data)


def safetensors_with(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(**changes):
    return {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes


def one_tensor(**changes):
    return safetensors_with({"w": entry(**changes)}, bytes(8))


def torch_tensors():
    return {
        f"{dtype}{shape}": torch.from_numpy(numbers(shape, "c8" if dtype.is_complex else "f4")).to(dtype)
        for dtype in SAFETENSORS_DTYPES
        for shape in SHAPES
    } | {name: torch.ones(1) for name in ("", "层.重み 🙂", 'a"b\\c\n\0', "{0}%s")}


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_npy_loads_in_every_version_byte_order_and_memory_order(path, dtype):
    for shape in SHAPES:
        expected = numbers(shape, dtype)
        for version, byte_order, order in [
            ((1, 0), "<", "C"),
            ((2, 0), ">", "F"),
            ((3, 0), ">", "C"),
            (None, "<", "F"),
        ]:
            path.write_bytes(npy_bytes(expected.astype(byte_order + dtype, order=order), version))
            assert_array_equal(plait.load_npy(path).clone().numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_loads_what_is_saved(path, dtype):
    cube = numbers((4, 5, 6), dtype)
    views = [cube.T, cube[::-1, 1::2], np.broadcast_to(cube[0, 0], (3, 6)), numbers((1,) * 60, dtype)]
    for array in [*(numbers(shape, dtype) for shape in SHAPES), *views]:
        plait.save_npy(path, array)
        assert_array_equal(np.load(path), array, strict=True)
        assert (path.stat().st_size - array.nbytes) % 64 == 0


def test_npy_holds_bfloat16_as_ml_dtypes_does(path):
    array = numbers((2, 3), ml_dtypes.bfloat16)
    path.write_bytes(npy_bytes(array))
    loaded = plait.load_npy(path)
    assert loaded.dtype is plait.bfloat16
    assert loaded.tolist() == array.tolist()
    plait.save_npy(path, loaded)
    assert np.load(path).view(ml_dtypes.bfloat16).tolist() == array.tolist()


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }\n",
        '{"shape":(1,2),"fortran_order":False,"descr":"=i2"}',
        "{ 'descr' : 'i2' ,\t'fortran_order' : True , 'shape' : ( 1 , 2 , ) }\r\n",
    ],
)
def test_npy_headers_of_other_writers(path, header):
    path.write_bytes(npy_with(header, b"\1\0\2\0"))
    assert plait.load_npy(path).tolist() == [[1, 2]]


def test_any_byte_but_zero_is_true(path):
    path.write_bytes(npy_bytes(np.array([0, 1, 2, 255], np.uint8).view(bool)))
    assert plait.load_npy(path).numpy().view(np.uint8).tolist() == [0, 1, 1, 1]


def test_safetensors_loads_what_pytorch_saves(path):
    expected, metadata = torch_tensors(), {"format": "pt", "é\n": '"🙂"', "": ""}
    safetensors.torch.save_file(expected, path, metadata)
    loaded = {name: torch.from_dlpack(tensor) for name, tensor in plait.load_safetensors(path).items()}
    torch.testing.assert_close(loaded, expected, rtol=0, atol=0)
    assert plait.load_safetensors_metadata(path) == metadata


def test_pytorch_loads_what_is_saved_as_safetensors(path):
    tied = torch.arange(12.0).reshape(3, 4)
    expected = torch_tensors() | {"tied": tied, "transposed": tied.T, "expanded": tied[0].expand(2, 4)}
    plait.save_safetensors(path, expected, {"é": "🙂"})
    torch.testing.assert_close(safetensors.torch.load_file(path), expected, rtol=0, atol=0)
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata() == {"é": "🙂"}


def test_parameters_are_saved_though_they_require_grad(path):
    layer = torch.nn.Linear(2, 3)
    plait.save_safetensors(path, dict(layer.named_parameters()))
    torch.testing.assert_close(safetensors.torch.load_file(path), dict(layer.state_dict()))


def test_safetensors_may_be_empty_or_have_many_tensors_or_unknown_fields(path):
    plait.save_safetensors(path, {})
    assert safetensors.torch.load_file(path) == plait.load_safetensors(path) == {}
    many = {str(i): entry(data_offsets=[8 * i, 8 * i + 8]) for i in reversed(range(20_000))}
    path.write_bytes(safetensors_with(many, np.arange(40_000, dtype="f4").tobytes()))
    assert plait.load_safetensors(path)["12345"].tolist() == [24690, 24691]
    path.write_bytes(safetensors_with({"__metadata__": None, "w": entry(more=[{"shape": "x"}, 1.5])}, bytes(8)))
    assert plait.load_safetensors(path)["w"].tolist() == safetensors.torch.load_file(path)["w"].tolist()


BAD_NPY = [
    (b"", "is empty"),
    (b"a,b\n1,2\n", "does not begin as one"),
    (b"PK\3\4" + bytes(30), "zip archive"),
    (one_tensor(), "Use load_safetensors"),
    (b"\x93NUMPY\x04\x00" + bytes(8), "but got 4.0"),
    (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "claims 4294967295"),
    (npy_of(shape="(1000000000000,)"), "expected 4000000000000 bytes for the float32 array"),
    (npy_of(shape="(4294967296, 4294967296)"), "overflows"),
    (npy_of(shape="(0, 4611686018427387904, 4)"), "overflows"),
    (npy_of(shape="(99999999999999999999,)"), "a size below"),
    (npy_of(shape="(-2,)"), "negative size"),
    (npy_of(shape="(2.0,)"), "expected ')'"),
    (npy_of(shape=str((1,) * 65)), "at most 64 dimensions"),
    (npy_of(shape="(1,)"), "4 more bytes follow"),
    (npy_of(order="0"), "True or False"),
    (npy_of(descr="'<f4"), "malformed"),
    (npy_of(descr="'\xff\0{}'"), r"NumPy's '\xff?{}'"),
    (npy_with("{'descr': '<f4', 'shape': ()}"), "lacks the key 'fortran_order'"),
    (npy_with("{'shape': (), 'shape': ()}"), "repeated key 'shape'"),
    (npy_with("{} {}"), "its end"),
    (npy_bytes(np.array([None])), "pickled"),
    (npy_bytes(np.zeros(2, [("é中", "f4")]), (3, 0)), "records"),
    (npy_bytes(np.zeros(2, "u4")), "'<u4'"),
    (npy_bytes(np.array(["text"])), "'<U4'"),
]
BAD_SAFETENSORS = [
    (b"\xff" * 16, "does not begin as one"),
    (b"PK\3\4\0\0\x08\x08" + bytes(30), "torch.save"),
    (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    (npy_of(), "Use load_npy"),
    ((99_999_999).to_bytes(8, "little") + b"{}", "expected 99999999 bytes for the header"),
    (safetensors_with(b""), "not valid JSON"),
    (safetensors_with(b'{"\xff": 1}'), "UTF-8"),
    (safetensors_with(b"{} x"), "not valid JSON"),
    (safetensors_with(b"{}\0x"), "null character"),
    (safetensors_with(b"[" * 100_000), "an object for the header, but got a list"),
    (safetensors_with(b'{"w": {"more": ' + b"[" * 100_000), "nested more than"),
    (safetensors_with(b'{"__metadata__": {}, "__metadata__": {}}'), "twice"),
    (safetensors_with(b'{"w": {"shape": [], "shape": []}}'), "'shape' twice"),
    (safetensors_with({"__metadata__": {"step": 1}}), "a string for the step"),
    (safetensors_with({"w": 1}), "an object for 'w'"),
    (safetensors_with({"a": entry(), "w": {"dtype": "F32"}}), "'w' has no shape"),
    (safetensors_with({"a": entry(), "b": entry()}, bytes(8)), "overlaps"),
    (safetensors_with({"w": entry()}, bytes(9)), "1 more bytes follow"),
    (one_tensor(data_offsets=[4, 12]), "follows a gap"),
    (one_tensor(data_offsets=[8, 0]), "a begin and an end"),
    (one_tensor(data_offsets=[0]), "a begin and an end"),
    (one_tensor(data_offsets=[0, 2**63]), f"but got {2**63}"),
    (one_tensor(shape=[3]), "takes 12 bytes, but its data_offsets span 8"),
    (one_tensor(shape=[2**40], data_offsets=[0, 2**42]), "truncated"),
    (one_tensor(shape=[2**62, 4]), "overflows"),
    (one_tensor(shape=[1] * 65), "more than 64 items"),
    (one_tensor(shape=[-2]), "but got -2"),
    (one_tensor(shape=[2.0]), "but got 2.0"),
    (one_tensor(shape=[[2]]), "but got a list"),
    (one_tensor(shape=2), "for the shape of 'w'"),
    (one_tensor(dtype="F8_E4M3"), "'w' is F8_E4M3"),
    (one_tensor(dtype=None), "a string for the dtype"),
]
BAD_FILES = [(plait.load_npy, *case) for case in BAD_NPY] + [
    (plait.load_safetensors, *case) for case in BAD_SAFETENSORS
]


@pytest.mark.parametrize(("load", "contents", "cause"), BAD_FILES, ids=[cause for _, _, cause in BAD_FILES])
def test_a_malformed_file_is_refused_by_its_cause(path, load, contents, cause):
    path.write_bytes(contents)
    with pytest.raises((plait.ValueError, plait.TypeError, plait.ShapeError)) as caught:
        load(path)
    call, _, message = str(caught.value).partition(f": '{path}': ")
    assert call == load.__name__
    assert cause in message


@pytest.mark.parametrize(("load", "whole"), [(plait.load_npy, npy_of()), (plait.load_safetensors, one_tensor())])
def test_a_file_cut_anywhere_is_called_truncated(path, load, whole):
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(plait.ValueError, match="the file is truncated"):
            load(path)


def test_the_systems_errors_are_pythons_own(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing"):
        plait.load_npy(tmp_path / "missing")
    with pytest.raises(FileNotFoundError, match="cannot create"):
        plait.save_npy(tmp_path / "missing" / "x.npy", 1.0)
    os.mkfifo(tmp_path / "pipe")
    for action in (plait.load_safetensors, lambda path: plait.save_npy(path, 1.0)):
        with pytest.raises(IsADirectoryError):
            action(tmp_path)
        with pytest.raises(plait.ValueError, match="regular file"):
            action(tmp_path / "pipe")
        with pytest.raises(plait.ValueError, match="null character"):
            action(f"{tmp_path}/a\0b")


@pytest.mark.parametrize("name", ["é 中{0}.npy", os.fsdecode(b"\xff"), "x" * 255])
def test_any_file_name_serves(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    plait.save_npy(name, [1, 2])
    assert plait.load_npy(name).tolist() == [1, 2]
    assert os.listdir() == [name]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path):
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) is signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write") as caught:
            plait.save_safetensors(path, {"w": np.zeros(1 << 18)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_a_link_and_the_permissions(path):
    link = path.with_name("link")
    link.symlink_to(path.name)
    plait.save_npy(link, 1)
    path.chmod(0o600)
    plait.save_npy(link, 2)
    assert link.is_symlink()
    assert np.load(path) == 2
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("tensors", "metadata", "cause"),
    [
        ({"z": np.zeros(1, "c16")}, None, "'z' is complex128"),
        ({"__metadata__": 1.0}, None, "reserved"),
        ({0: 1.0}, None, "name to be a str, but got 0"),
        ({"\ud800": 1.0}, None, "UTF-8"),
        ({}, {"step": 3}, "'step' to be a str"),
        ({"layer": {"w": 1.0}}, None, "'layer'"),
        ([1.0], None, "a mapping"),
    ],
)
def test_what_safetensors_cannot_hold_is_refused(path, tensors, metadata, cause):
    with pytest.raises(plait.Error, match=cause):
        plait.save_safetensors(path, tensors, metadata)
    assert not list(path.parent.iterdir())


def test_files_inside_a_transform(path):
    plait.save_npy(path, [1.0, 2.0])
    assert plait.grad(lambda x: (x * plait.load_npy(path)).sum())(plait.ones(2)).tolist() == [1, 2]
    with pytest.raises(plait.TraceError):
        plait.vmap(lambda x: plait.save_npy(path, x) or x)(plait.ones(2))
    with pytest.raises(plait.Error, match="meta"):
        plait.save_npy(path, plait.meta([2], plait.float32))
