package record

// What the executor notes on a Secret, since no planner sees its data.
const (
	// AnnotationFingerprint is a hash of a Secret's certificates, which are public.
	AnnotationFingerprint = "opslog.io/fingerprint"
	// AnnotationExpires is when a user's certificate does, and AnnotationRenewBy when to expect the next.
	AnnotationExpires = "opslog.io/expires"
	AnnotationRenewBy = "opslog.io/renew-by"
	// AnnotationNewPassword marks an account's Secret that holds KeyNewPassword.
	AnnotationNewPassword = "opslog.io/staged"
)

// KeyNewPassword holds, in an account's Secret, a password that the database has yet to take.
const KeyNewPassword = "newPassword"

// Certificate says whom a new certificate names. It is its own authority, unless it has Files.
type Certificate struct {
	CommonName string   `json:"commonName"`
	Hosts      []string `json:"hosts"`
	// Files asks for a certificate that an authority has signed.
	Files *TLSFiles `json:"files,omitempty"`
	// Authority names a Secret with that authority's key. If it is empty, a new one signs, whose key is kept only with KeepAuthority.
	Authority     string `json:"authority,omitempty"`
	KeepAuthority bool   `json:"keepAuthority,omitempty"`
}

// TLSFiles are the keys in a Secret of an authority, a certificate and its private key. One that is empty is left out.
type TLSFiles struct {
	CA   string `json:"ca,omitempty"`
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
}

// PasswordCopy gives an account's Secret the password that another Secret holds under Key.
type PasswordCopy struct {
	From Ref    `json:"from"`
	Key  string `json:"key"`
	// MayBeEmpty is for an account that the database makes itself, and may make without a password.
	MayBeEmpty bool           `json:"mayBeEmpty,omitempty"`
	IfChanged  PasswordChange `json:"ifChanged,omitempty"`
}

// PasswordChange says what becomes of a password that differs from the one in use. By default it takes that one's place.
type PasswordChange string

// The alternatives.
const (
	PasswordRefused PasswordChange = "refuse"
	PasswordStaged  PasswordChange = "stage"
)

// CertificateCopy gives a Secret the files that a user's Secret holds under Keys.
type CertificateCopy struct {
	From  Ref      `json:"from"`
	Keys  TLSFiles `json:"keys"`
	Files TLSFiles `json:"files"`
	// MustBeNew makes the step fail if the certificate has not been renewed.
	MustBeNew bool `json:"mustBeNew,omitempty"`
}

// Consent is a ServiceAccount that has to name a Cluster in apis.AnnotationForClusters before a step is taken.
type Consent struct {
	Account string `json:"account"`
	Cluster string `json:"cluster"`
}

// AccountChange is what a statement does to an account that exists.
type AccountChange string

// The changes.
const (
	AccountUpdate AccountChange = "update"
	AccountDelete AccountChange = "delete"
)
