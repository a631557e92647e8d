package log

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/minio/highwayhash"

	"github.com/opslog/opslog/events/log/embedded"
)

// The NATS file store keeps a stream in numbered blocks, each a run of messages:
//
//	length (4) | sequence (8) | time (8) | subject length (2) | subject | [header length (4) | header] | data | checksum (8)
//
// A full block is compressed, all but its last 8 bytes, into chunks that have checksums of their own.
const (
	frameHead    = 22
	checksumSize = 8
	hasHeaderBit = 1 << 31
	erasedBit    = 1 << 63
	tombstoneBit = 1 << 62
	// maxSequence is beyond any log, and spares a checksum for nearly all bytes that only look like a message.
	maxSequence = 1 << 48

	s2Magic     = "\xff\x06\x00\x00S2sTwO"
	s2ChunkHead = 4
	// maxCompressionInfo is the most that precedes s2Magic.
	maxCompressionInfo = 14
)

// A block is what can be read of one such file. The server gives up a whole
// stream for one bad chunk, and cuts a file off at its first bad message.
type block struct {
	messages    map[uint64][]byte
	first, last uint64
	// trimmed is the last message, of any block, that this one declares gone.
	trimmed uint64
	// damaged says that some bytes are not sound. soundUntil is the last message before them.
	damaged    bool
	soundUntil uint64
	// torn says that the only such bytes are the last of a block that is still being written.
	torn bool
}

func newChecksum(key string) hash.Hash64 {
	sum := sha256.Sum256([]byte(key))
	checksum, _ := highwayhash.New64(sum[:]) // The key has the right length.
	return checksum
}

func parseBlock(stream string, index int, content []byte) *block {
	b, checksum := &block{messages: map[uint64][]byte{}}, newChecksum(fmt.Sprintf("%s-%d", stream, index))
	start, intact := compressedFrom(content)
	if start > 0 {
		var sound bool
		content, sound = decompress(content[start:])
		intact = intact && sound
	}
	for len(content) > 0 {
		seq, data, size := parseMessage(content, checksum)
		if size == 0 {
			if !b.damaged {
				b.damaged, b.soundUntil, b.torn = true, b.last, start == 0
			}
			content = content[1:]
			continue
		}
		content, b.torn = content[size:], false
		if seq&(tombstoneBit|erasedBit) != 0 {
			b.trimmed = max(b.trimmed, seq&^(tombstoneBit|erasedBit))
		} else if seq > b.last {
			if b.messages[seq], b.last = data, seq; b.first == 0 {
				b.first = seq
			}
		}
	}
	b.damaged = b.damaged || !intact
	return b
}

// parseMessage returns a size of 0 unless content begins with a sound message.
func parseMessage(content []byte, checksum hash.Hash64) (seq uint64, data []byte, size int) {
	if len(content) < frameHead+checksumSize {
		return 0, nil, 0
	}
	le := binary.LittleEndian
	length, seq, subject := le.Uint32(content), le.Uint64(content[4:]), int(le.Uint16(content[20:]))
	size, body := int(length&^hasHeaderBit), frameHead+subject
	if length&hasHeaderBit != 0 {
		body += 4
	}
	if size > len(content) || body+checksumSize > size || seq&^(tombstoneBit|erasedBit) > maxSequence {
		return 0, nil, 0
	}
	data = content[body : size-checksumSize]
	checksum.Reset()
	for _, part := range [][]byte{content[4:20], content[frameHead : frameHead+subject], data} {
		_, _ = checksum.Write(part) // It never fails.
	}
	if !bytes.Equal(checksum.Sum(nil), content[size-checksumSize:size]) {
		return 0, nil, 0
	}
	if length&hasHeaderBit != 0 {
		// No checksum covers the header's length.
		header := int(le.Uint32(content[body-4:]))
		if header > len(data) || !bytes.HasSuffix(data[:header], []byte("\r\n\r\n")) {
			return 0, nil, 0
		}
		data = data[header:]
	}
	return seq, data, size
}

// compressedFrom returns where a block's chunks begin, or 0 if it is not compressed. Two marks
// show that, so one may be damaged.
func compressedFrom(content []byte) (start int, sound bool) {
	described := embedded.CompressionInfoSize(content)
	magic := bytes.Index(content[:min(len(content), maxCompressionInfo+len(s2Magic))], []byte(s2Magic))
	switch {
	case magic > 0:
		return magic + len(s2Magic), magic == described
	case described > 0:
		return min(described+len(s2Magic), len(content)), false
	}
	return 0, true
}

// decompress returns the content of every sound chunk.
func decompress(chunks []byte) (content []byte, sound bool) {
	end := max(0, len(chunks)-checksumSize)
	chunks, tail := chunks[:end], chunks[end:]
	reader, sound := s2.NewReader(nil), true
	for len(chunks) >= s2ChunkHead {
		size := s2ChunkHead + int(binary.LittleEndian.Uint32(chunks)>>8)
		if size > len(chunks) || size == s2ChunkHead {
			break
		}
		reader.Reset(bytes.NewReader(slices.Concat([]byte(s2Magic), chunks[:size])))
		if plain, err := io.ReadAll(reader); err == nil {
			content = append(content, plain...)
		} else {
			sound = false
		}
		chunks = chunks[size:]
	}
	return append(content, tail...), sound && len(chunks) == 0
}
