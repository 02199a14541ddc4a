#include "textflag.h"

// func sumQuad(frames *byte, span int) (a, b, c, d int32)
TEXT ·sumQuad(SB), NOSPLIT, $0-32
	MOVQ frames+0(FP), SI
	MOVQ span+8(FP), BX
	LEAQ (SI)(BX*1), DX // the end of the first frame
	LEAQ (BX)(BX*2), CX // three spans
	ADDQ $32, SI        // past the header
	MOVL $-1, R8
	MOVL $-1, R9
	MOVL $-1, R10
	MOVL $-1, R11
	JMP  test

loop:
	CRC32Q (SI), R8
	CRC32Q (SI)(BX*1), R9
	CRC32Q (SI)(BX*2), R10
	CRC32Q (SI)(CX*1), R11
	CRC32Q 8(SI), R8
	CRC32Q 8(SI)(BX*1), R9
	CRC32Q 8(SI)(BX*2), R10
	CRC32Q 8(SI)(CX*1), R11
	ADDQ   $16, SI

test:
	CMPQ SI, DX
	JB   loop

	NOTL R8
	NOTL R9
	NOTL R10
	NOTL R11
	MOVL R8, a+16(FP)
	MOVL R9, b+20(FP)
	MOVL R10, c+24(FP)
	MOVL R11, d+28(FP)
	RET
