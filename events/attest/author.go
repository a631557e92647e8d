package attest

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/opslog/opslog/events/record"
)

// opsRolloutSubmitted is the act that names an OpsRollout's author.
var opsRolloutSubmitted = act{stamp: record.StampSubmitted, kind: record.KindOpsRollout, subject: wholeSpec, once: true}

func wholeSpec(u *unstructured.Unstructured) any { return u.Object["spec"] }

// ErrNoAuthor means that nothing shows whose rights an OpsRollout runs with.
var ErrNoAuthor = errors.New("no seal on the OpsRollout holds its author's groups")

// StampAuthor adds, to the annotations that Stamp returned for an OpsRollout, all that an access review needs to know of its author.
// That is encrypted, since an extra can be a credential, and fits only the seal beside it. A later write keeps it.
func (s *Stamper) StampAuthor(annotations map[string]string, old *unstructured.Unstructured, user authenticationv1.UserInfo) {
	delete(annotations, record.AnnotationAuthor)
	switch seal := annotations[record.StampSubmitted+record.SealSuffix]; {
	case old != nil:
		if author, had := old.GetAnnotations()[record.AnnotationAuthor]; had {
			annotations[record.AnnotationAuthor] = author
		}
	case seal != "":
		plain, _ := json.Marshal(user) // It is made of strings.
		aead := s.authorCipher()
		// The nonce follows from all that is encrypted, so no two texts share one.
		nonce := []byte(s.mac("nonce", seal, plain))[:aead.NonceSize()]
		sealed := slices.Concat(nonce, aead.Seal(nil, nonce, plain, []byte(seal)))
		annotations[record.AnnotationAuthor] = base64.RawURLEncoding.EncodeToString(sealed)
	}
}

func (s *Stamper) authorCipher() cipher.AEAD {
	key := sha256.Sum256([]byte(s.mac("author key")))
	block, _ := aes.NewCipher(key[:]) // The size is right.
	aead, _ := cipher.NewGCM(block)   // So is the block's.
	return aead
}

// senderBinding is the annotation that ties a sender's rights to one OpsRollout.
const senderBinding = record.StampSubmitted + record.SenderSuffix + ".uid"

// ErrCopied means that an OpsRollout has a sender's stamp, but is not known to be the one that they sent.
var ErrCopied = errors.New("it has the stamp of a hub's sender, but may be a copy: nothing ties that to its UID")

// BindSender returns the annotations that let an OpsRollout, which the engine has just created for a sender, run with their rights.
// The seal of a creation knows no UID, and so would fit a copy too.
func (s *Stamper) BindSender(u *unstructured.Unstructured) map[string]string {
	return map[string]string{senderBinding: s.mac("sent", u.GetUID())}
}

// Author returns whose rights an OpsRollout runs with. A hub's sender has no groups: the inbox has checked their rights.
func (s *Stamper) Author(u *unstructured.Unstructured) (user authenticationv1.UserInfo, sender bool, err error) {
	annotations := u.GetAnnotations()
	sealed := func(key string) bool {
		return annotations[key] != "" && s.fits(opsRolloutSubmitted, u, key, annotations[key], annotations[key+record.SealSuffix])
	}
	if key := record.StampSubmitted + record.SenderSuffix; sealed(key) {
		if !hmac.Equal([]byte(annotations[senderBinding]), []byte(s.BindSender(u)[senderBinding])) {
			return user, false, ErrCopied
		}
		return authenticationv1.UserInfo{Username: annotations[key]}, true, nil
	}
	aead := s.authorCipher()
	text, err := base64.RawURLEncoding.DecodeString(annotations[record.AnnotationAuthor])
	if err != nil || len(text) < aead.NonceSize() || !sealed(record.StampSubmitted) {
		return user, false, ErrNoAuthor
	}
	seal := annotations[record.StampSubmitted+record.SealSuffix]
	plain, err := aead.Open(nil, text[:aead.NonceSize()], text[aead.NonceSize():], []byte(seal))
	if err != nil || json.Unmarshal(plain, &user) != nil {
		return user, false, ErrNoAuthor
	}
	return user, false, nil
}
