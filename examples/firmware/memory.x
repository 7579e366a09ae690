/* Arm's MPS2 board with a Cortex-M4, as QEMU's mps2-an386 has it. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 1M
  RAM : ORIGIN = 0x20000000, LENGTH = 64K
}
