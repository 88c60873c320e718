git lfs install
git lfs track '*.bin'
echo user >data.bin
