# The compiler that has libFuzzer. `make fuzz` creates it in .env/fuzz.
channels: [conda-forge, nodefaults]
dependencies:
  - clang=22
  - clangxx=22
  - compiler-rt=22
  - llvm-tools=22
