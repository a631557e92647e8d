package vars

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
	"github.com/opslog/opslog/executor/plan/layout"
)

// offer is what a serviceRef leads to. It may lack any field.
type offer struct {
	endpoint, host, port, podFQDNs, username, password *value
	// foreign names a ServiceDescriptor of another namespace.
	foreign string
}

// A pod reads only its own namespace's Secrets, and a password must not cross into another's pods.
var errOtherNamespace = errors.New("is in another namespace, so its credentials and references cannot be used")

func (r *resolver) bindServiceRefs() error {
	c := r.self.Component
	r.bound = map[string]*offer{}
	for _, declared := range c.Def.Spec.ServiceRefDeclarations {
		i := slices.IndexFunc(c.Spec.ServiceRefs, func(ref appsv1.ServiceRef) bool { return ref.Name == declared.Name })
		if i < 0 && !declared.Optional {
			return fmt.Errorf("serviceRefs lacks %s, which ComponentDefinition %s requires", declared.Name, c.Def.Name)
		} else if i < 0 {
			continue
		}
		ref := c.Spec.ServiceRefs[i]
		ref.Namespace = cmp.Or(ref.Namespace, r.l.Cluster.Namespace)
		var err error
		switch {
		case ref.Cluster != "":
			r.bound[ref.Name], err = r.bindConnectionSecret(ref)
		case ref.ClusterServiceSelector != nil:
			r.bound[ref.Name], err = r.bindCluster(ref)
		case ref.ServiceDescriptor != "":
			r.bound[ref.Name], err = r.bindDescriptor(ref, &declared)
		case !declared.Optional:
			err = fmt.Errorf("serviceRef %s names neither a ServiceDescriptor nor a Cluster", ref.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) serviceRefVar(of *layout.InstanceSet, ref *appsv1.ServiceRefVarRef) (*value, error) {
	offered, refs := r.bound[ref.Name], r.self.Component.Spec.ServiceRefs
	// A definition that does not declare the serviceRef accepts any ServiceDescriptor.
	hasDescriptor := func(s appsv1.ServiceRef) bool { return s.Name == ref.Name && s.ServiceDescriptor != "" }
	if i := slices.IndexFunc(refs, hasDescriptor); offered == nil && i >= 0 {
		var err error
		if offered, err = r.bindDescriptor(refs[i], nil); err != nil {
			return nil, err
		}
	}
	if offered == nil || of != r.self {
		return nil, errNoObject
	}
	fields := []struct {
		option appsv1.VarOption
		value  *value
	}{
		{ref.Endpoint, offered.endpoint}, {ref.Host, offered.host}, {ref.Port, offered.port}, {ref.PodFQDNs, offered.podFQDNs},
		{ref.Username, offered.username}, {ref.Password, offered.password},
	}
	for _, field := range fields {
		switch v := field.value; {
		case field.option == "":
		case v == nil:
			return absent(field.option)
		case offered.foreign != "" && (v.credential || v.from != nil):
			return nil, fmt.Errorf("ServiceDescriptor %s %w", offered.foreign, errOtherNamespace)
		default:
			return v, nil
		}
	}
	return nil, nil
}

func (r *resolver) bindDescriptor(ref appsv1.ServiceRef, declared *appsv1.ServiceRefDeclaration) (*offer, error) {
	ref.Namespace = cmp.Or(ref.Namespace, r.l.Cluster.Namespace)
	wanted := record.Ref{Kind: record.KindServiceDescriptor, Namespace: ref.Namespace, Name: ref.ServiceDescriptor}
	all := r.l.View.All(record.KindServiceDescriptor)
	i := slices.IndexFunc(all, func(o *record.Object) bool { return o.Ref == wanted })
	if i < 0 {
		return nil, layout.AbsentError{Ref: wanted}
	} else if all[i].Unreadable != nil {
		return nil, all[i].Unreadable
	}
	spec := &record.As[appsv1.ServiceDescriptor](all[i]).Spec
	fits := func(s appsv1.ServiceRefDeclarationSpec) bool { return accepts(s, spec) }
	if declared != nil && !slices.ContainsFunc(declared.ServiceRefDeclarationSpecs, fits) {
		return nil, fmt.Errorf("ServiceDescriptor %s offers %s %s, which serviceRef %s does not accept",
			wanted.Name, spec.ServiceKind, spec.ServiceVersion, declared.Name)
	}
	auth := cmp.Or(spec.Auth, &appsv1.ServiceAuth{})
	offered := &offer{
		endpoint: described(spec.Endpoint, false), host: described(spec.Host, false), port: described(spec.Port, false),
		podFQDNs: described(spec.PodFQDNs, false), username: described(auth.Username, true), password: described(auth.Password, true),
	}
	if ref.Namespace != r.l.Cluster.Namespace {
		offered.foreign = wanted.Name
	}
	return offered, nil
}

func described(field *appsv1.CredentialVar, credential bool) *value {
	if field == nil || *field == (appsv1.CredentialVar{}) {
		return nil
	}
	v := &value{credential: credential}
	if v.Value = field.Value; v.Value == "" {
		v.from = field.ValueFrom
		if !credential {
			v.Key = v.from.ConfigMapKeyRef
		}
	}
	return v
}

// kindAliases holds the other names that a serviceKind goes by.
var kindAliases = map[string]string{
	"pg": "postgresql", "pgsql": "postgresql", "postgres": "postgresql", "mongo": "mongodb", "zk": "zookeeper",
	"es": "elasticsearch", "ch": "clickhouse",
}

func accepts(declared appsv1.ServiceRefDeclarationSpec, offered *appsv1.ServiceDescriptorSpec) bool {
	kind := func(name string) string { return cmp.Or(kindAliases[strings.ToLower(name)], strings.ToLower(name)) }
	fits, err := regexp.MatchString(declared.ServiceVersion, offered.ServiceVersion)
	if err != nil {
		fits = declared.ServiceVersion == offered.ServiceVersion
	}
	return fits && kind(declared.ServiceKind) == kind(offered.ServiceKind)
}
