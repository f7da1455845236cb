// Trains a classifier of handwritten digits by per-example clipped gradients, the step at the heart of DP-SGD.
//
// Usage: digits DATA.csv PICTURE.pgm
// Each row of the data holds 64 pixels from 0 to 16 and then the digit, as in scikit-learn's digits.csv.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <vector>

#include <plait/plait.h>

namespace {

using plait::Tensor;
using plait::Tensors;

constexpr int64_t kSide = 8;
constexpr int64_t kPixels = kSide * kSide;
constexpr int64_t kHidden = 128;
constexpr int64_t kClasses = 10;
constexpr int64_t kBatch = 64;
constexpr int kEpochs = 60;
constexpr double kMaxNorm = 1.0;
constexpr double kLearningRate = 2.0;

struct Digits {
  Tensor images;
  Tensor labels;

  int64_t count() const { return labels.size(0).value(); }
  Digits rows(const Tensor& which) const { return {index_select(images, 0, which), index_select(labels, 0, which)}; }
};

Digits read_digits(const std::string& path) {
  std::ifstream file(path);
  std::vector<float> numbers;
  for (float number = 0; file >> number; file.ignore()) numbers.push_back(number);
  if (!file.eof() || numbers.size() % (kPixels + 1) != 0 || numbers.size() < 2 * kBatch * (kPixels + 1)) {
    throw std::runtime_error(path + " is not a readable file with at least 128 rows of 65 numbers");
  }
  Tensor table = reshape(plait::tensor(numbers), {-1, kPixels + 1});
  return {narrow(table, 1, 0, kPixels) / 16, to(select(table, 1, kPixels), plait::int64)};
}

Tensor random_matrix(int64_t rows, int64_t columns) { return plait::randn({rows, columns}) / std::sqrt(columns); }

Tensor predict(const Tensors& weights, const Tensor& image) {
  return linear(relu(linear(image, weights[0], weights[1])), weights[2], weights[3]);
}

/// The gradient for one example: nothing here knows of a batch.
Tensors gradient(const Tensors& weights, const Tensor& image, const Tensor& label) {
  return plait::grad([&](const Tensors& at) { return cross_entropy(predict(at, image), label); })(weights);
}

Tensor total_norm(const Tensors& parts) {
  Tensor squares = 0;
  for (const Tensor& part : parts) squares = squares + sum(square(part));
  return sqrt(squares);
}

Tensors clipped_gradient(const Tensors& weights, const Tensor& image, const Tensor& label) {
  Tensors parts = gradient(weights, image, label);
  Tensor factor = kMaxNorm / clamp_min(total_norm(parts), kMaxNorm);
  return plait::tree::map(parts, [&](const Tensor& part) { return factor * part; });
}

const auto step = plait::compile([](const Tensors& weights, const Tensor& images, const Tensor& labels) {
  auto one_example = [&](const Tensor& image, const Tensor& label) { return clipped_gradient(weights, image, label); };
  auto descend = [](const Tensor& weight, const Tensor& parts) { return weight - kLearningRate * mean(parts, 0); };
  return plait::tree::map(weights, descend, plait::vmap(one_example)(images, labels));
});

Tensors train(const Digits& data) {
  Tensors weights{random_matrix(kHidden, kPixels), plait::zeros({kHidden}), random_matrix(kClasses, kHidden),
                  plait::zeros({kClasses})};
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    Tensor order = plait::randperm(data.count());
    for (int64_t first = 0; first + kBatch <= data.count(); first += kBatch) {
      Digits batch = data.rows(narrow(order, 0, first, kBatch));
      weights = step(weights, batch.images, batch.labels);
    }
    std::cerr << "\rTraining [" << std::string(epoch, '#') << std::string(kEpochs - epoch, ' ') << ']';
  }
  std::cerr << '\n';
  return weights;
}

/// The best of several runs, which leaves compilation out.
template <typename Work>
double microseconds_for(const Work& work) {
  auto best = std::chrono::steady_clock::duration::max();
  for (int run = 0; run < 10; ++run) {
    auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, std::chrono::steady_clock::now() - start);
  }
  return std::chrono::duration<double, std::micro>(best).count();
}

void compare_with_loop(const Tensors& weights, const Digits& batch) {
  auto one_at_a_time = plait::compile(clipped_gradient);
  Tensors images = unbind(batch.images);
  Tensors labels = unbind(batch.labels);
  double batched = microseconds_for([&] { step(weights, batch.images, batch.labels); });
  double looped = microseconds_for([&] {
    for (size_t i = 0; i < images.size(); ++i) one_at_a_time(weights, images[i], labels[i]);
  });
  std::cout << "A step over " << batch.count() << " examples: " << batched << " µs\n"
            << "A loop over their compiled gradients: " << looped << " µs (" << looped / batched << " times as long)\n";
}

/// Draws the images with the largest gradient norms side by side.
void save_hardest(const Tensors& weights, const Digits& data, const std::string& path) {
  constexpr int64_t kShown = 16;
  auto one_norm = [&](const Tensor& image, const Tensor& label) { return total_norm(gradient(weights, image, label)); };
  auto [norms, hardest] = topk(plait::vmap(one_norm)(data.images, data.labels), kShown);
  Tensor strip = transpose(reshape(data.rows(hardest).images, {kShown, kSide, kSide}), 0, 1);

  std::ofstream file(path);
  file << "P2\n" << kShown * kSide << ' ' << kSide << "\n255\n";
  for (int shade : (255 * (1 - strip)).to_vector<int>()) file << shade << '\n';
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
  std::cout << "Saved " << path << '\n';
}

void run(const std::string& data_path, const std::string& picture_path) {
  plait::manual_seed(0);
  Digits all = read_digits(data_path);
  Tensor order = plait::randperm(all.count());
  Digits test = all.rows(slice(order, 0, 0, all.count() / 5));
  Digits training = all.rows(slice(order, 0, all.count() / 5));

  Tensors weights = train(training);
  Tensor is_right = argmax(predict(weights, test.images), 1) == test.labels;
  std::cout << std::fixed << std::setprecision(1);
  std::cout << "Test accuracy: " << 100 * mean(to(is_right, plait::float64)).item<double>() << "%\n";
  compare_with_loop(weights, training.rows(plait::arange(kBatch)));
  save_hardest(weights, training, picture_path);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: digits DATA.csv PICTURE.pgm\n";
    return 2;
  }
  try {
    run(argv[1], argv[2]);
  } catch (const std::exception& error) {
    std::cerr << "digits: " << error.what() << '\n';
    return 1;
  }
}
