package auth

import (
	"bytes"
	"encoding/binary"
	"testing"

	"golang.org/x/net/http2"

	"github.com/rollcall-mesh/rollcall/internal/seed"
)

func TestTheMeterCountsUnfinishedMessagesHoweverTheyAreCut(t *testing.T) {
	for run := range uint64(50) {
		random := seed.Rand(run)
		wire := bytes.NewBufferString(http2.ClientPreface)
		framer, meter := http2.NewFramer(wire, nil), newMessageMeter()
		var unsent [3][]byte
		var sent [3]int
		for range 200 {
			i := random.IntN(len(unsent))
			stream := uint32(2*i + 1)
			if len(unsent[i]) == 0 {
				size := random.IntN(2) * random.IntN(700)
				unsent[i] = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)), bytes.Repeat([]byte{0xff}, size)...)
			}
			switch n := random.IntN(len(unsent[i]) + 1); random.IntN(10) {
			case 0:
				_ = framer.WritePing(false, [8]byte{1, 2, 3})
			case 1:
				_ = framer.WriteRSTStream(stream, http2.ErrCodeCancel)
				unsent[i] = nil
			case 2:
				_ = framer.WriteDataPadded(stream, false, unsent[i][:n], make([]byte, random.IntN(20)))
				unsent[i], sent[i] = unsent[i][n:], sent[i]+n
			default:
				_ = framer.WriteData(stream, false, unsent[i][:n])
				unsent[i], sent[i] = unsent[i][n:], sent[i]+n
			}
			if len(unsent[i]) == 0 {
				sent[i] = 0
			}
			for wire.Len() > 0 {
				meter.follow(wire.Next(1 + random.IntN(40)))
			}
			if want := sent[0] + sent[1] + sent[2]; meter.unfinishedBytes < want || meter.unfinishedBytes > want*(1+pieceBytes) || meter.unfinished[stream].read != sent[i] {
				t.Fatalf("run %d: the meter has %d bytes in %v, want %v", run, meter.unfinishedBytes, meter.unfinished, sent)
			}
		}
	}
}
