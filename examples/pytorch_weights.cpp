// Runs a network that was trained in PyTorch, and finds the pixel that each of its answers depends on most.
//
// Usage: pytorch_weights FOLDER
// The folder is that which pytorch_weights.py has filled.

#include <filesystem>
#include <iostream>

#include <plait/plait.h>

using plait::Tensor;

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: pytorch_weights FOLDER");
  const std::filesystem::path folder = argv[1];
  const plait::NamedTensors weights = plait::load_safetensors(folder / "model.safetensors");
  const Tensor images = plait::load_npy(folder / "images.npy");

  const auto layer = [&](const std::string& name, const Tensor& x) {
    return linear(x, weights.at(name + ".weight"), weights.at(name + ".bias"));
  };
  const auto logits = [&](const Tensor& image) { return layer("output", gelu(layer("hidden", image))); };
  const auto best_logit = [&](const Tensor& image) { return max(logits(image)); };

  const Tensor digits = argmax(logits(images), 1);
  const Tensor saliency = plait::compile(plait::vmap(plait::grad(best_logit)))(images);
  plait::save_safetensors(folder / "results.safetensors", {{"digits", digits}, {"saliency", saliency}});
  for (int64_t i = 0; i < 3; ++i) {
    std::cout << "Image " << i << " is a " << digits[i].item<int64_t>() << ", above all by pixel "
              << argmax(abs(saliency[i])).item<int64_t>() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
