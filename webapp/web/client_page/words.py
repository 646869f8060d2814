"""The client's page in the languages of their mail."""

_LANGUAGES = ("en", "de", "fr", "es")
_WORDS = {
    "status": ("Status", "Status", "Statut", "Estado"),
    "to_do": ("We need this from you", "Das brauchen wir von Ihnen", "Ce qu’il nous faut", "Lo que necesitamos"),
    "write": ("Write to us", "Schreiben Sie uns", "Écrivez-nous", "Escríbanos"),
    "text": ("Message", "Nachricht", "Message", "Mensaje"),
    "content": ("Document", "Dokument", "Document", "Documento"),
    "limit": ("Up to 20 MB.", "Bis zu 20 MB.", "Jusqu’à 20 Mo.", "Hasta 20 MB."),
    "send": ("Send", "Senden", "Envoyer", "Enviar"),
    "so_far": ("So far", "Bisher", "Historique", "Hasta ahora"),
    "nothing": ("Nothing here yet.", "Noch keine Einträge.", "Rien pour le moment.", "Aún no hay nada."),
    "earlier": ("Older", "Ältere", "Plus anciens", "Anteriores"),
    "later": ("Newer", "Neuere", "Plus récents", "Más recientes"),
    "client": ("You", "Sie", "Vous", "Usted"),
    "earlier_client": ("An earlier contact", "Früherer Kontakt", "Un contact précédent", "Un contacto anterior"),
    "activity": ("Update", "Neuigkeit", "Suivi", "Novedad"),
    "task": ("Task", "Aufgabe", "Tâche", "Tarea"),
    "done": ("Done", "Erledigt", "Terminée", "Completada"),
    "sent": ("Thank you. We have it.", "Danke, es ist angekommen.", "Merci, c’est bien reçu.", "Gracias, recibido."),
    "empty": (
        "Write a message or choose a file.",
        "Schreiben Sie eine Nachricht oder wählen Sie eine Datei.",
        "Écrivez un message ou choisissez un fichier.",
        "Escriba un mensaje o elija un archivo.",
    ),
    "too_large": (
        "Nothing was sent: the file is larger than 20 MB.",
        "Nichts wurde gesendet: Die Datei ist größer als 20 MB.",
        "Rien n’a été envoyé : le fichier dépasse 20 Mo.",
        "No se ha enviado nada: el archivo supera los 20 MB.",
    ),
    "too_often": (
        "Nothing was sent. The limit is 20 messages and documents an hour, and 200 MB a day. Please try later.",
        "Nichts wurde gesendet. Möglich sind 20 Nachrichten und Dokumente pro Stunde und 200 MB pro Tag.",
        "Rien n’a été envoyé. La limite est de 20 messages et documents par heure, et de 200 Mo par jour.",
        "No se ha enviado nada. El límite es de 20 mensajes y documentos por hora, y de 200 MB al día.",
    ),
    "bad_text": (
        "Nothing was sent. A message is plain text of up to 100,000 characters.",
        "Nichts wurde gesendet. Eine Nachricht ist reiner Text mit bis zu 100.000 Zeichen.",
        "Rien n’a été envoyé. Un message est un texte simple de 100 000 caractères au plus.",
        "No se ha enviado nada. Un mensaje es texto simple de hasta 100 000 caracteres.",
    ),
    "bad_name": (
        "Nothing was sent. Give the file another name and try again.",
        "Nichts wurde gesendet. Geben Sie der Datei einen anderen Namen und versuchen Sie es erneut.",
        "Rien n’a été envoyé. Renommez le fichier et réessayez.",
        "No se ha enviado nada. Cambie el nombre del archivo e inténtelo de nuevo.",
    ),
    "more": ("More entries", "Weitere Einträge", "Autres entrées", "Más entradas"),
    "unknown": (
        "This link does not work",
        "Dieser Link funktioniert nicht",
        "Ce lien ne fonctionne pas",
        "Este enlace no funciona",
    ),
    "use_latest": (
        "It may be incomplete or no longer valid. Use the link in your latest email from us, or ask us for a new one.",
        "Er ist unvollständig oder nicht mehr gültig. Nutzen Sie den Link in unserer letzten E-Mail, "
        "oder bitten Sie uns um einen neuen.",
        "Il est incomplet ou n’est plus valable. Utilisez le lien de notre dernier e-mail, "
        "ou demandez-nous-en un nouveau.",
        "Está incompleto o ya no es válido. Use el enlace de nuestro último correo o pídanos uno nuevo.",
    ),
    "expired": ("This link has expired", "Dieser Link ist abgelaufen", "Ce lien a expiré", "Este enlace ha caducado"),
    "offer": (
        "We can send a new one to the address that this one went to.",
        "Wir können einen neuen an dieselbe Adresse senden.",
        "Nous pouvons en envoyer un nouveau à la même adresse.",
        "Podemos enviar uno nuevo a la misma dirección.",
    ),
    "renew": ("Email me a new link", "Neuen Link senden", "Recevoir un nouveau lien", "Enviarme un enlace nuevo"),
    "renewed": (
        "A new link is on its way.",
        "Ein neuer Link ist unterwegs.",
        "Un nouveau lien est en route.",
        "Un enlace nuevo está en camino.",
    ),
    "enough_links": (
        "Three links were sent in the last day. Look in your spam folder, or try again tomorrow.",
        "Es wurden bereits drei Links gesendet. Sehen Sie im Spam-Ordner nach oder versuchen Sie es morgen.",
        "Trois liens ont déjà été envoyés. Regardez dans vos indésirables, ou réessayez demain.",
        "Ya se han enviado tres enlaces. Mire en el correo no deseado o inténtelo mañana.",
    ),
    "unsent": (
        "Your message was not sent. Copy it to keep it:",
        "Ihre Nachricht wurde nicht gesendet. Kopieren Sie sie, um sie zu behalten:",
        "Votre message n’a pas été envoyé. Copiez-le pour le conserver :",
        "Su mensaje no se ha enviado. Cópielo para conservarlo:",
    ),
}


def words_in(language: str) -> dict[str, str]:
    return {name: texts[_LANGUAGES.index(language)] for name, texts in _WORDS.items()} | {"language": language}
