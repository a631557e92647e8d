package wait

import "github.com/opslog/opslog/events/record"

// What concerns a component's rights, accounts and certificate in standalone mode.
var (
	AccountNotLent = define(record.ReasonSpecMismatch, "AccountNotLent",
		`the definition's policyRules cannot be given to the ServiceAccount {{.account}}: {{.error}}`,
		`take serviceAccountName out of the spec, or have the account's owner agree: `+
			`kubectl annotate serviceaccount -n {{.namespace}} {{.account}} opslog.io/for-clusters={{.cluster}}`)
	SourceUnusable = define(record.ReasonSpecMismatch, "SourceUnusable",
		`{{.why}}: {{.error}}`,
		`is tried again until that Secret, or the secretRef that names it, is corrected`, shareSource)
	PasswordKept = define(record.ReasonSpecMismatch, "PasswordKept",
		`the account {{.account}} goes on as it is: {{.error}}`,
		`correct that Secret, or the secretRef that names it`, shareSource,
		`{{if .manual}}the definition has no statement to update the account, so to change its password, `+
			`do that in the database, put it in the Secret {{.name}} too, and restart the component{{end}}`)
	AccountKept = define(record.ReasonSpecMismatch, "AccountKept",
		`the account {{.account}} is disabled, and the definition has no statement to delete it from the database`,
		`drop it there yourself, and then run kubectl delete secret -n {{.namespace}} {{.name}}`)
	CertificateLost = define(record.ReasonSpecMismatch, "CertificateLost",
		`the Secret was deleted, and the pods that run trust no other certificate`,
		`continues once it is restored; or stop and start the component, which gives all members a new one`)
	CertificateExpires = define(record.ReasonUnprotected, "CertificateExpires",
		`the certificate is valid only until {{.expires}}: {{.error}}`,
		`renew it in the Secret {{.source}}; the pods are then rolled`)
)

const shareSource = `{{with .from}}a Secret in another namespace must name this one: ` +
	`kubectl annotate secret -n {{.}} {{$.source}} opslog.io/for-namespaces={{$.namespace}}{{end}}`
