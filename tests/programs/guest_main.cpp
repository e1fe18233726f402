extern "C" int guest_main();

int main() {
  return guest_main();
}
