# check_built.sh PYTHON CUDA FLAGS: builds the models of this folder with FLAGS, and uses them in each way that a user can.
set -eu
here=$(dirname "$0") python=$1 cuda=$2 flags="$3 --precision fp32 --cudnn none"

"$python" "$here/cases.py" --build "$flags" > log
smelt compile "$here/noise.onnxtxt" -o noise $flags > log
"$python" -B "$here/use_built.py"

noise/bin/noise --input odds.npy --seed 7 --output-dir drawn > log
cmp normal.npy drawn/normal.npy
smelt verify "$here/noise.onnxtxt" --built noise --input odds.npy > log

c++ -std=c++17 "$here/endure.cpp" -o endure -Iselection/include -I"$cuda/include" selection/lib/libselection.a \
  -L"$cuda/lib64" -L"$cuda/lib" -lcudart_static -ldl -lrt -pthread -Wl,--wrap=cudaMalloc
./endure
