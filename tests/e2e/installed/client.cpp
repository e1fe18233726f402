#include <gpubudget/gpubudget.hpp>
#include <iostream>

int main() try {
  const gpubudget::Client client;
  const gpubudget::Claim claim = client.declare(6U << 20U).value();
  std::cout << (client.available(claim.device()) >> 20U) << " MiB left after 6\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
